import type { Explanation, Finding } from "../types";
import { count } from "../words";

// These differ from the history's ✓ and ✗, which say whether a candidate was kept.
export const OUTCOMES = {
  same: { mark: "●", words: "fails" },
  passes: { mark: "○", words: "passes" },
  other: { mark: "≠", words: "fails differently" },
  invalid: { mark: "!", words: "cannot run" },
};

/** Text in which `backticks` mark code. */
export function Prose({ text }: { text: string }) {
  return <>{text.split("`").map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>;
}

const shortName = (stage: string) =>
  stage
    .replace(/^the backend .*/, "Backend")
    .replace(/^.* decompositions$/, "Decomps")
    .replace("eager mode", "Eager");

export function Stages({ firstFailingStage, findings }: Explanation) {
  if (!firstFailingStage) return null;
  return (
    <section aria-label="Stages">
      <ol class="gm-stages">
        {findings
          .filter(({ topic }) => topic === "stage")
          .map(({ change, verdict }) => (
            <li key={change} data-finding={verdict} data-first={change === firstFailingStage}>
              <span title={change.replaceAll("`", "")}>{shortName(change)}</span>
              <b>
                {OUTCOMES[verdict].mark} {OUTCOMES[verdict].words}
                {change === firstFailingStage && " first"}
              </b>
            </li>
          ))}
      </ol>
    </section>
  );
}

export function Topics({ findings, untested }: Explanation) {
  const topics = [...new Set(findings.map(({ topic }) => topic))].filter((t) => t !== "stage");
  if (!topics.length && !untested) return null;
  const of = (topic: string) => findings.filter((finding) => finding.topic === topic);
  const show = (topic: string) => <Topic key={topic} name={topic} findings={of(topic)} />;
  const idle = topics.filter((topic) => !matter(of(topic)));
  return (
    <section aria-label="What matters">
      <strong>What matters</strong>
      {topics.filter((topic) => !idle.includes(topic)).map(show)}
      {idle.length > 0 && (
        <div class="gm-idle-topics">
          <span>Made no difference:</span>
          {idle.map(show)}
        </div>
      )}
      {untested > 0 && <small>There was no time for {count(untested, "more change")}.</small>}
    </section>
  );
}

const matter = (findings: Finding[]) => findings.some(({ verdict }) => verdict !== "same");

function Topic({ name, findings }: { name: string; findings: Finding[] }) {
  const matters = matter(findings);
  return (
    <details class="gm-topic" data-topic={name} data-matters={matters} open={matters}>
      <summary title="The changes that were tried">
        <b>{name}</b> {matters && "matter"}
      </summary>
      {(["passes", "other", "same"] as const).map((verdict) => {
        const changes = findings.filter((finding) => finding.verdict === verdict);
        return (
          changes.length > 0 && (
            <div key={verdict} data-finding={verdict}>
              <b>
                {OUTCOMES[verdict].mark} {verdict === "same" && "still "}
                {OUTCOMES[verdict].words}
              </b>
              <ul>
                {changes.map(({ change }) => (
                  <li key={change}>
                    <Prose text={change} />
                  </li>
                ))}
              </ul>
            </div>
          )
        );
      })}
    </details>
  );
}
