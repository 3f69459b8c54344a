import { Button } from "../Button";
import { Prose } from "../explain/Findings";
import { copy } from "../leaving";
import { type ControlProps, isSteerable } from "../steering";
import type { Explanation } from "../types";
import { useOutcome } from "../useOutcome";

// A longer patch would push the script out of view.
const MOST_LINES_OPEN = 3;

/** The cause and the workaround, or the way to get them. */
export function Cause({ session, send }: ControlProps) {
  const { explanation, explaining, explainProblem } = session.snapshot;
  if (explanation) {
    return (
      <>
        {explanation.firstFailingStage && (
          <section>
            <strong>Cause</strong>
            <p>
              <Prose text={explanation.cause} />
            </p>
            {explanation.versions.map((sentence) => (
              <p key={sentence}>
                <Prose text={sentence} />
              </p>
            ))}
          </section>
        )}
        <Workaround {...explanation} />
      </>
    );
  }
  return (
    <section>
      <div class="gm-result-heading">
        <strong>Cause and workaround</strong>
        {explaining && <span class="gm-spinner" />}
        {!explaining && isSteerable(session) && (
          <Button
            hint="Test what this graph needs in order to fail"
            onClick={() => send({ name: "explain" })}
          >
            Look for them
          </Button>
        )}
      </div>
      <small>{explaining ? `${explaining}…` : explainProblem || "Not looked for yet."}</small>
    </section>
  );
}

export function Workaround({ workaround, firstFailingStage }: Explanation) {
  const { outcome, reporting } = useOutcome();
  if (!workaround) {
    return (
      <small>
        {firstFailingStage
          ? "No workaround was confirmed on the original model."
          : "Your check does its own compiling, so stages, options and workarounds were not tried."}
      </small>
    );
  }
  const copyCode = async () => {
    await copy(workaround.code);
    return "Copied.";
  };
  return (
    <section aria-label="Workaround">
      <div class="gm-result-heading">
        <strong>Workaround</strong>
        <small role="status">{outcome}</small>
        {workaround.code && (
          <Button icon="copy" hint="Copy these lines" onClick={reporting(copyCode)} />
        )}
      </div>
      <p>
        <Prose text={workaround.advice} /> <small>It worked on {workaround.seenOn}.</small>
      </p>
      {workaround.code && (
        <details open={workaround.code.split("\n").length <= MOST_LINES_OPEN}>
          <summary>The lines</summary>
          <pre class="gm-snippet">{workaround.code}</pre>
        </details>
      )}
    </section>
  );
}
