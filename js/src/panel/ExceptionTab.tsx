import { DiffView } from "../exception/DiffView";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { duration, VERDICTS } from "../words";

export function ExceptionTab({ session, scene }: { session: Session; scene: Scene }) {
  const { attempt, checkpoint } = scene;
  const { original, strategies, phase } = session.snapshot;
  const first = original && session.detail("checkpoint", original.number);
  if (!first) return null;

  const before = first.failure.text;
  if (!attempt) {
    const untouched = checkpoint.number === first.number;
    const graph = phase === "done" ? "final" : "smaller";
    return (
      <>
        <div class="gm-verdict" data-outcome={untouched ? "chased" : "same"}>
          <strong>
            {untouched ? "The failure being chased" : `✓ The ${graph} graph fails the same way`}
          </strong>
          {untouched ? (
            <small>A smaller graph is kept only if it fails like this.</small>
          ) : (
            <Key after="this graph" />
          )}
        </div>
        <DiffView before={before} after={checkpoint.failure.text} />
      </>
    );
  }

  const { symbol, words } = VERDICTS[attempt.verdict];
  const strategy = strategies.find(({ name }) => name === attempt.strategy);
  return (
    <>
      <div class="gm-verdict" data-outcome={attempt.verdict}>
        <strong>
          {symbol} {words}
        </strong>
        <small>
          Attempt {attempt.index + 1} · {strategy?.title ?? attempt.strategy} · granularity{" "}
          {attempt.granularity} · {duration(attempt.seconds)}
        </small>
        <Key after={attempt.failure ? "this attempt" : undefined} />
      </div>
      <DiffView before={before} after={attempt.failure?.text ?? ""} />
      {attempt.output && (
        <details class="gm-output">
          <summary>What it printed</summary>
          <pre>{attempt.output}</pre>
        </details>
      )}
    </>
  );
}

function Key({ after }: { after?: string }) {
  return (
    <small class="gm-key">
      <span data-change="removed">− original failure</span>
      {after && <span data-change="added">+ {after}</span>}
    </small>
  );
}
