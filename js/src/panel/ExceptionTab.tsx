import { failureOf, isUntried } from "../checkpoints/outcome";
import { DifferenceView } from "../exception/DifferenceView";
import { DiffView } from "../exception/DiffView";
import type { Scene } from "../scene";
import type { Session } from "../session";
import type { ControlProps } from "../steering";
import type { Attempt, Selection } from "../types";
import { duration, verdictOf } from "../words";
import { CheckpointFailure } from "./CheckpointFailure";

export function ExceptionTab({ scene, ...controls }: ControlProps & { scene: Scene }) {
  const { session } = controls;
  const { attempt, checkpoint, comparison } = scene;
  const { original, phase } = session.snapshot;
  if (!original) return null;
  if (scene.browsing || (!attempt && !checkpoint.confirmed)) {
    return (
      <CheckpointFailure {...controls} checkpoint={checkpoint} compared={comparison?.before} />
    );
  }
  // A script imported from PyTorch is listed as an attempt only because it follows another.
  const made = attempt?.verdict === "same" && session.detail("checkpoint", attempt.after);
  if (made && isUntried(made)) {
    const base = session.detail("checkpoint", attempt.base);
    return <CheckpointFailure {...controls} checkpoint={made} compared={base} />;
  }
  const untouched = !attempt && checkpoint.number === original.number;
  // Beside a candidate that has not been tried, a tick would read as its verdict.
  const open = untouched || scene.trial !== null;
  const previous = attempt?.base ?? checkpoint.parent ?? checkpoint.number;
  const usePrevious = session.selection.against === "previous" && !untouched;
  const before = session.detail("checkpoint", usePrevious ? previous : original.number);
  const failure = attempt ? attempt.failure : checkpoint.failure;

  return (
    <>
      <div class="gm-verdict" data-outcome={attempt?.verdict ?? (open ? "chased" : "same")}>
        {attempt ? (
          <Verdict session={session} attempt={attempt} />
        ) : (
          <strong>
            {open
              ? "The failure to reproduce"
              : `✓ The ${phase === "done" ? "final" : "smaller"} graph fails the same way`}
          </strong>
        )}
        {untouched ? (
          <small>A smaller graph is kept only if it fails like this.</small>
        ) : (
          <Key
            session={session}
            after={failure && (attempt ? "this attempt" : open ? "last kept graph" : "this graph")}
          />
        )}
      </div>
      {failure?.difference && <DifferenceView {...failure.difference} />}
      {before && (
        <DiffView
          before={(failureOf(session, before) ?? failure)?.text ?? ""}
          after={failure?.text ?? ""}
        />
      )}
      {attempt?.output && (
        <details class="gm-output">
          <summary>What it printed</summary>
          <pre>{attempt.output}</pre>
        </details>
      )}
    </>
  );
}

function Verdict({ session, attempt }: { session: Session; attempt: Attempt }) {
  const { symbol, words, outcome } = verdictOf(attempt);
  const strategy = session.snapshot.strategies.find(({ name }) => name === attempt.strategy);
  const how =
    attempt.strategy === "by_hand"
      ? "By hand"
      : `${strategy?.title ?? attempt.strategy} · granularity ${attempt.granularity}`;
  return (
    <>
      <strong>
        {symbol} {words}
      </strong>
      {attempt.remark && <small>{outcome}</small>}
      {attempt.verdict === "same" && !attempt.accepted && (
        <small>The search goes on from it, though an earlier graph is still the smallest.</small>
      )}
      <small>
        Attempt {attempt.index + 1} · {how}
        {session.snapshot.hasGraph && ` · ${duration(attempt.seconds)}`}
      </small>
    </>
  );
}

function Key({ session, after }: { session: Session; after: string | null }) {
  return (
    <small class="gm-key">
      <span data-change="removed">
        −
        <select
          aria-label="Compare with"
          value={session.selection.against}
          onChange={({ currentTarget }) =>
            session.select({ against: currentTarget.value as Selection["against"] })
          }
        >
          <option value="original">original failure</option>
          <option value="previous">previous checkpoint</option>
        </select>
      </span>{" "}
      {after && <span data-change="added">+ {after}</span>}
    </small>
  );
}
