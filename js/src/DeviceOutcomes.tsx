import { Button } from "./Button";
import { OUTCOMES, rerunFailure, rerunsOf } from "./checkpoints/outcome";
import type { ControlProps } from "./steering";
import { count, duration } from "./words";

/** What the current graph does on each device, side by side. */
export function DeviceOutcomes({ session, send }: ControlProps) {
  const { snapshot } = session;
  const { checkpoint, devices, comparingDevices } = snapshot;
  if (!checkpoint) return null;
  const reruns = rerunsOf(snapshot, checkpoint.number);
  const columns = devices.map((d) => ({ ...d, rerun: reruns.find((r) => r.device === d.name) }));
  const next = columns.find(({ rerun }) => !rerun);
  return (
    <section class="gm-devices" aria-label="Outcomes side by side">
      <div>
        <small>
          The current graph ({count(checkpoint.size.nodes, "node")}) on{" "}
          {devices.length > 1 ? "each device" : "the only device here"}
        </small>
        {comparingDevices ? (
          <Button
            hint="Stop without trying the other devices"
            onClick={() => send({ name: "pause" })}
          >
            Stop
          </Button>
        ) : (
          <Button
            icon="close"
            hint="Hide the outcomes"
            onClick={() => session.select({ showDevices: false })}
          />
        )}
      </div>
      <ul>
        {columns.map(({ name, label, rerun }) => {
          const failure = rerunFailure(session, rerun);
          const waiting = name === next?.name ? "Running…" : "Waiting";
          return (
            <li key={name} data-device={name} data-outcome={rerun?.verdict}>
              <span>
                <b>{label}</b> {name === snapshot.device && <small>in use</small>}
              </span>
              <span>
                <strong>
                  {rerun ? OUTCOMES[rerun.verdict] : comparingDevices ? waiting : "Not run yet"}
                </strong>{" "}
                {rerun && <small>{duration(rerun.seconds)}</small>}
              </span>
              {failure && <span title={failure.text.slice(0, 600)}>{failure.title}</span>}
            </li>
          );
        })}
      </ul>
    </section>
  );
}
