import { useContext } from "preact/hooks";
import { Button } from "../Button";
import { Workaround } from "../result/Cause";
import type { Scene } from "../scene";
import { type ControlProps, isSteerable } from "../steering";
import type { Explanation } from "../types";
import { BugReportContext } from "./bug-report";
import { Prose, Stages, Topics } from "./Findings";
import { Nearest } from "./Nearest";

const INVITATION =
  "Explain changes one thing at a time, to find the first stage that fails, what the failure " +
  "needs, and a workaround. It starts by itself when a Run finishes, unless it would run in " +
  "your notebook's own process.";

const headline = ({ firstFailingStage: stage }: Explanation) =>
  stage ? `It first fails in ${stage}` : "What the failure needs";

export function ExplainTab({ session, send, scene }: ControlProps & { scene: Scene }) {
  const { explanation, explaining, explainProblem, checkpoint } = session.snapshot;
  const report = useContext(BugReportContext);
  const explained = session.replay?.result ?? checkpoint?.number;
  const steerable = isSteerable(session);
  return (
    <div class="gm-explain">
      <div class="gm-offer">
        {explanation && (
          <strong>
            <Prose text={headline(explanation)} />
          </strong>
        )}
        {!explanation && report.copy && (
          <Button
            primary
            icon="explain"
            hint="Test what the smallest graph so far needs in order to fail"
            enabled={steerable && !explaining}
            onClick={() => send({ name: "explain" })}
          >
            Explain
          </Button>
        )}
        {report.copy && (
          <Button
            icon="copy"
            hint="The script, the error, these findings and the versions, for PyTorch's issue form"
            enabled={steerable}
            onClick={report.copy}
          >
            Copy a bug report
          </Button>
        )}
        <small role="status">{report.status}</small>
      </div>
      {explainProblem && (
        <p class="gm-callout gm-problem">
          The explanation did not finish. The run is unchanged. {explainProblem}
        </p>
      )}
      {explanation ? (
        <>
          {scene.checkpoint.number !== explained && (
            <small>
              This is about checkpoint {explained}, the {session.replay ? "result" : "current one"}.
            </small>
          )}
          <Stages {...explanation} />
          <Workaround {...explanation} />
          <Topics {...explanation} />
          {explanation.nearest ? (
            <Nearest {...explanation.nearest} />
          ) : (
            <small>None of the small changes that were tried made it pass.</small>
          )}
        </>
      ) : explaining ? (
        <div class="gm-splash">
          <span class="gm-spinner" />
          <strong>{explaining}…</strong>
          <p>You can keep working. Any other command stops the explanation.</p>
        </div>
      ) : (
        <p class="gm-empty">{report.copy ? INVITATION : "This run was not explained."}</p>
      )}
    </div>
  );
}
