import type { Session } from "./session";
import type { Snapshot } from "./types";

const CONNECTION = {
  live: "",
  silent: "The kernel is not answering. If a cell is running, the widget catches up when it ends.",
  gone: "The kernel is gone. Checkpoints are safe in the run folder; run the cell to start again.",
};

/** Sentences that the user should not miss, above the graph. */
export function Notices({ session }: { session: Session }) {
  const { problem, notes, checkpoint } = session.snapshot;
  const problems = [CONNECTION[session.connection], checkpoint ? problem : ""].filter(Boolean);
  return (
    <div class="gm-notices">
      {problems.map((text) => (
        <p key={text} class="gm-problem" role="alert">
          {text}
        </p>
      ))}
      {notes.map((text) => (
        <p key={text}>{text}</p>
      ))}
    </div>
  );
}

/** Stands in for the graph while there is none. */
export function Splash({ snapshot: { phase, activity, problem } }: { snapshot: Snapshot }) {
  if (phase === "passes" || phase === "failed") {
    return (
      <div class="gm-splash" role="alert">
        <strong>{phase === "passes" ? "There is nothing to shrink" : "Could not start"}</strong>
        <p>{problem}</p>
      </div>
    );
  }
  return (
    <div class="gm-splash">
      <span class="gm-spinner" />
      <strong>{activity || "Getting ready"}…</strong>
      <p>The model runs once to confirm the failure. You can keep using the notebook.</p>
    </div>
  );
}
