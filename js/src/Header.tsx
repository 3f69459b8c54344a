import type { ControlProps } from "./Controls";
import type { Snapshot } from "./types";
import { count, duration } from "./words";

const PHASES: Record<Snapshot["phase"], string> = {
  starting: "Capturing",
  ready: "Ready",
  working: "Working",
  running: "Running",
  paused: "Paused",
  done: "Finished",
  passes: "Nothing fails",
  failed: "Stopped",
};

export function Header({ session, busy, send }: ControlProps) {
  const { phase, title, original, checkpoint, queries, seconds, devices, device } =
    session.snapshot;
  const gone = session.connection === "gone";
  return (
    <div class="gm-header">
      <span class="gm-phase" role="status" data-phase={gone ? "failed" : phase}>
        {gone ? "Kernel gone" : PHASES[phase]}
      </span>
      <strong class="gm-title" title={title}>
        {title || "Graph minimizer"}
      </strong>
      {original && checkpoint && (
        <>
          <span class="gm-figures">
            {original.size.nodes !== checkpoint.size.nodes &&
              `${original.size.nodes.toLocaleString("en")} → `}
            <b>{count(checkpoint.size.nodes, "node")}</b>
            {` · ${count(queries, "query", "queries")} · ${duration(seconds)}`}
          </span>
          <label class="gm-field" title="Where each candidate runs">
            Device
            <select
              aria-label="Device"
              value={device}
              disabled={busy || gone}
              onChange={(event) => send({ name: "move_to", device: event.currentTarget.value })}
            >
              {devices.map(({ name, label }) => (
                <option key={name} value={name}>
                  {label}
                </option>
              ))}
            </select>
          </label>
        </>
      )}
    </div>
  );
}
