import { Button } from "../Button";
import { type ControlProps, canRerun } from "../steering";
import { rerunDevice } from "./outcome";

/** Re-runs have their own device menu, as the search's refuses a device that does not fail. */
export function Reruns(props: ControlProps & { shown: number }) {
  const { session, send, shown } = props;
  const { devices, rerunning, activity } = session.snapshot;
  const device = rerunDevice(session);
  return (
    <div class="gm-buttons gm-reruns">
      {rerunning && activity && <small>{activity}…</small>}
      <Button
        icon="rerun"
        hint="See whether this checkpoint still fails, with the torch that is installed"
        enabled={canRerun(props)}
        onClick={() => {
          session.select({ checkpoint: shown, attempt: null });
          send({ name: "rerun", numbers: [shown], device });
        }}
      >
        Re-run
      </Button>
      <Button
        hint={rerunning ? "Stop without re-running the rest" : "See which checkpoints still fail"}
        enabled={rerunning ? session.connection !== "gone" : canRerun(props)}
        onClick={() =>
          send(rerunning ? { name: "pause" } : { name: "rerun", numbers: null, device })
        }
      >
        {rerunning ? "Stop" : "Re-run all"}
      </Button>
      <label class="gm-field">
        on
        <select
          aria-label="Re-run on"
          value={device}
          onChange={({ currentTarget }) => session.select({ rerunDevice: currentTarget.value })}
        >
          {devices.map(({ name, label }) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
      </label>
    </div>
  );
}
