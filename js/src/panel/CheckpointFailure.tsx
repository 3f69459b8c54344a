import { useMemo } from "preact/hooks";
import { Button } from "../Button";
import {
  failureOf,
  isUntried,
  outcomeWords,
  rerunDevice,
  rerunFailure,
  rerunOf,
} from "../checkpoints/outcome";
import { DifferenceView } from "../exception/DifferenceView";
import { DiffView } from "../exception/DiffView";
import { readTheSame } from "../exception/diff";
import { type ControlProps, canRerun } from "../steering";
import type { Checkpoint } from "../types";
import { duration } from "../words";

interface Props extends ControlProps {
  checkpoint: Checkpoint;
  compared?: Checkpoint;
}

/** How a checkpoint fails: against another checkpoint, or else against its own re-run. */
export function CheckpointFailure({ checkpoint, compared, ...controls }: Props) {
  const { session, send } = controls;
  const rerun = rerunOf(session, checkpoint.number);
  const own = failureOf(session, checkpoint);
  const againstRerun = !compared && rerun && !isUntried(checkpoint);
  const after = againstRerun ? rerunFailure(session, rerun) : own;
  const before = compared ? failureOf(session, compared) : own;
  const isSame = useMemo(
    () => before && after && readTheSame(before.text, after.text),
    [before, after],
  );
  const untried = [compared, checkpoint].flatMap((point) =>
    point && isUntried(point) && !rerunOf(session, point.number) ? point.number : [],
  );
  const side = (point: Checkpoint) =>
    `checkpoint ${point.number}${rerun && !isUntried(point) ? " as recorded" : ""}`;
  const key = compared
    ? [side(compared), side(checkpoint)]
    : againstRerun && ["as recorded", "this re-run"];
  const recorded = checkpoint.hasGraph
    ? "Failed when it was recorded"
    : "Failed, according to the log";
  const facts = [
    `Checkpoint ${checkpoint.number}`,
    checkpoint.label,
    rerun && duration(rerun.seconds),
  ];

  return (
    <>
      <div class="gm-verdict" data-outcome={rerun?.verdict ?? (own ? "chased" : "unknown")}>
        <strong>{rerun ? outcomeWords(rerun) : own ? recorded : "Not run yet"}</strong>
        <small>{facts.filter(Boolean).join(" · ")}</small>
        {key && !untried.length && (
          <small class="gm-key">
            <span data-change="removed">− {key[0]}</span>{" "}
            <span data-change="added">+ {key[1]}</span>
            {isSame && "The text is the same."}
          </small>
        )}
      </div>
      {untried.length > 0 && (
        <div class="gm-untried">
          <p>
            PyTorch's scripts do not say how they failed.
            {!session.replay &&
              ` Re-run checkpoint ${untried.join(" and ")} to ${
                compared ? "compare the exceptions" : "see its exception"
              }.`}
          </p>
          <Button
            icon="rerun"
            hint="Nothing is shrunk, and nothing is saved"
            enabled={canRerun(controls)}
            onClick={() => send({ name: "rerun", numbers: untried, device: rerunDevice(session) })}
          >
            Re-run on {rerunDevice(session)}
          </Button>
        </div>
      )}
      {after?.difference && <DifferenceView {...after.difference} />}
      {(before || after) && !untried.length && (
        <DiffView before={before?.text ?? ""} after={after?.text ?? ""} />
      )}
    </>
  );
}
