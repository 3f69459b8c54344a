import { Button } from "./Button";
import { type ControlProps, canRerun, isFree } from "./Controls";
import { shortLabel } from "./checkpoints/Cards";
import type { Snapshot } from "./types";
import { count, duration } from "./words";

const PHASES: Record<Snapshot["phase"], string> = {
  starting: "Capturing",
  ready: "Ready",
  working: "Working",
  running: "Running",
  watching: "Watching",
  paused: "Paused",
  done: "Finished",
  passes: "Nothing fails",
  failed: "Stopped",
};

export function Header(props: ControlProps) {
  const { session, send } = props;
  const { opened, environment, hasGraph, checkpoints, absentDevice, flaky } = session.snapshot;
  const { showCheckpoints } = session.selection;
  const { phase, title, original, checkpoint, queries, seconds, devices, device } =
    session.snapshot;
  const gone = session.connection === "gone";
  return (
    <div class="gm-header">
      <span class="gm-phase" role="status" data-phase={gone ? "failed" : phase}>
        {gone ? "Kernel gone" : !hasGraph ? "Log" : session.replay ? "Replay" : PHASES[phase]}
      </span>
      <strong class="gm-title" title={title}>
        {title || shortLabel(opened) || "Graph minimizer"}
        {opened && (
          <small title={opened}>
            {[title && shortLabel(opened), environment].filter(Boolean).join(" · ")}
          </small>
        )}
      </strong>
      {original && checkpoint && (
        <>
          {flaky && <Flaky {...flaky} />}
          <span class="gm-figures">
            {original.size.nodes !== checkpoint.size.nodes &&
              `${original.size.nodes.toLocaleString("en")} → `}
            <b>{count(checkpoint.size.nodes, "node")}</b>
            {(queries > 0 || !opened) &&
              ` · ${count(queries, "query", "queries")} · ${duration(seconds)}`}
          </span>
          <Button
            icon="checkpoints"
            hint="Look through, compare and re-run the graphs that the search kept"
            expanded={showCheckpoints}
            onClick={() => session.select({ showCheckpoints: !showCheckpoints })}
          >
            {count(checkpoints.length, "checkpoint")}
          </Button>
          <div class="gm-device">
            <label class="gm-field" title="Where each candidate runs">
              Device
              <select
                aria-label="Device"
                value={device}
                disabled={!isFree(props)}
                onChange={(event) => send({ name: "move_to", device: event.currentTarget.value })}
              >
                {absentDevice && (
                  <option value={absentDevice} disabled>
                    {absentDevice} (not here)
                  </option>
                )}
                {devices.map(({ name, label }) => (
                  <option key={name} value={name}>
                    {label}
                  </option>
                ))}
              </select>
            </label>
            <Button
              icon="columns"
              hint="Run the current graph on every device, and show the outcomes side by side"
              enabled={canRerun(props)}
              onClick={() => {
                session.select({ showDevices: true });
                send({ name: "compare_devices" });
              }}
            >
              Try all
            </Button>
          </div>
        </>
      )}
    </div>
  );
}

function Flaky({ failed, runs, tries }: NonNullable<Snapshot["flaky"]>) {
  const share = Math.min(Math.max(Math.round((100 * failed) / runs), 1), 99);
  return (
    <span class="gm-flaky" title={`When measured, it failed in ${failed} of ${runs} runs`}>
      <b>Flaky:</b>{" "}
      {failed
        ? `fails ${share}% of runs · up to ${count(tries, "try", "tries")} per candidate`
        : `failed once, then in none of ${count(runs, "run")}`}
    </span>
  );
}
