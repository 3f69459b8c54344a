import { Button } from "./Button";
import { shortLabel } from "./checkpoints/Cards";
import type { Session } from "./session";
import type { Program, Snapshot } from "./types";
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

function status({ connection, replay, snapshot: { phase, hasGraph, problem } }: Session): string {
  if (connection === "gone") return "Kernel gone";
  if (!hasGraph) return "Log";
  if (replay) return "Replay";
  // The program may have failed for a reason that is not in its graphs.
  return phase === "passes" && !problem.startsWith(PHASES.passes) ? "Not found" : PHASES[phase];
}

export function Header({ session }: { session: Session }) {
  const { opened, environment, flaky } = session.snapshot;
  const { phase, title, original, checkpoint, queries, seconds } = session.snapshot;
  const details = [title && shortLabel(opened), environment].filter(Boolean);
  return (
    <div class="gm-header">
      <span
        class="gm-phase"
        role="status"
        data-phase={session.connection === "gone" ? "failed" : phase}
      >
        {status(session)}
      </span>
      <span class="gm-title" title={[title, opened].filter(Boolean).join("\n")}>
        <strong>{title || shortLabel(opened) || "Graph minimizer"}</strong>
        {details.length > 0 && <small> · {details.join(" · ")}</small>}
      </span>
      {flaky && <Flaky {...flaky} />}
      {original && checkpoint && (
        <span class="gm-figures">
          {original.size.nodes !== checkpoint.size.nodes &&
            `${original.size.nodes.toLocaleString("en")} → `}
          <b>{count(checkpoint.size.nodes, session.snapshot.part)}</b>
          {(queries > 0 || !opened) &&
            ` · ${count(queries, "query", "queries")} · ${duration(seconds)}`}
        </span>
      )}
    </div>
  );
}

const OUTCOMES = {
  "": ["ready", "Ended"],
  nothing_fails: ["passes", "Nothing fails"],
  inconclusive: ["paused", "Inconclusive"],
  error: ["failed", "Not shrunk"],
};

export function ProgramHeader({ session, program }: { session: Session; program: Program }) {
  const { opened } = session.snapshot;
  const isRunning = program.state === "running";
  const [phase, words] = isRunning ? ["watching", "Watching"] : OUTCOMES[program.outcome];
  // These words are only for a program whose Python was checked too.
  const isPartial = phase === "passes" && !program.verdict.startsWith(words);
  return (
    <div class="gm-header">
      <span class="gm-phase" role="status" data-phase={phase}>
        {isPartial ? "Not found" : words}
      </span>
      <span class="gm-title" title={opened}>
        <strong>{program.name || "Your program"}</strong>
        <small> · {[program.coverage, shortLabel(opened)].filter(Boolean).join(" · ")}</small>
      </span>
      {isRunning && (
        <Button
          icon="close"
          hint="End the program at its next compiled call, and keep all that was seen"
          onClick={() => session.send({ name: "stop" })}
        >
          Stop
        </Button>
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
