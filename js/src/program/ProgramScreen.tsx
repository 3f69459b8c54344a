import { useState } from "preact/hooks";
import { Button } from "../Button";
import { Highlighted } from "../Highlighted";
import type { ControlProps } from "../steering";
import type { Program, ProgramFinding } from "../types";
import { CallStrip } from "./CallStrip";

const KINDS: Record<string, { sign: string; words: string }> = {
  graph_break: { sign: "✂", words: "Graph break" },
  recompile: { sign: "↻", words: "Recompile" },
  fallback: { sign: "↓", words: "Runs uncompiled" },
};
const OUTCOMES = { nothing_fails: "✓", inconclusive: "?", error: "!" };
export const isFailure = ({ kind }: ProgramFinding) => !(kind in KINDS);

/** The watched program: how its calls compare with eager mode, and what was found in them. */
export function ProgramScreen({ program, ...controls }: ControlProps & { program: Program }) {
  const { session } = controls;
  const { findings } = program;
  const [picked, pick] = useState(0);
  const number = picked || program.shrunk || findings.findIndex(isFailure) + 1 || 1;
  const shrink = (finding: number) =>
    finding === program.shrunk
      ? session.select({ showProgram: false })
      : session.send({ name: "shrink", finding });
  return (
    <>
      <CallStrip {...program} />
      <Verdict {...controls} program={program} />
      {findings.length > 0 && (
        <div class="gm-program">
          <ol aria-label="Findings">
            {findings.map((finding, at) => (
              <li
                key={at}
                data-finding={finding.kind}
                data-failure={isFailure(finding)}
                aria-current={at + 1 === number}
              >
                <button type="button" class="gm-finding" onClick={() => pick(at + 1)}>
                  <i aria-hidden="true">{KINDS[finding.kind]?.sign ?? "✗"}</i>
                  <b>{finding.title}</b>
                  <small>
                    {[finding.location, `×${finding.count.toLocaleString("en")}`]
                      .filter(Boolean)
                      .join(" · ")}
                  </small>
                </button>
                <Button
                  hint={shrinkHint(program, finding, at + 1)}
                  enabled={canShrink(program, finding, at + 1)}
                  primary={at + 1 === number}
                  onClick={() => shrink(at + 1)}
                >
                  Shrink
                </Button>
              </li>
            ))}
          </ol>
          <Detail {...controls} finding={findings[number - 1]} number={number} />
        </div>
      )}
    </>
  );
}

/** Python is written out from the program's objects only when the program ends. */
const mustWait = (program: Program, finding: ProgramFinding) =>
  program.state === "running" && !isFailure(finding);

const canShrink = (program: Program, finding: ProgramFinding, number: number) =>
  number === program.shrunk || (program.canShrink && !mustWait(program, finding));

function shrinkHint(program: Program, finding: ProgramFinding, number: number) {
  if (canShrink(program, finding, number)) return "Open the search for this finding";
  return program.canShrink ? "Stop the program first" : "This needs the program's saved run";
}

function Verdict({ session, program }: ControlProps & { program: Program }) {
  const { phase, activity, problem } = session.snapshot;
  if (phase === "starting") {
    return (
      <p class="gm-conclusion" role="status">
        <span class="gm-spinner" /> {activity || "Getting ready"}…
      </p>
    );
  }
  const [first, ...rest] = (program.verdict || problem).split("\n\n");
  if (!first) {
    const waiting = program.state === "running" && !program.findings.some(isFailure);
    return waiting ? <p class="gm-conclusion">Nothing is wrong so far.</p> : null;
  }
  const outcome = program.outcome || "error";
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div class="gm-conclusion" role="alert" data-verdict-of-program={outcome} tabIndex={0}>
      <strong>
        <i aria-hidden="true">{OUTCOMES[outcome]}</i> {first}
      </strong>
      {rest.length > 0 && (
        <details open={outcome !== "nothing_fails" || !program.findings.length}>
          <summary>What was checked</summary>
          <p>{rest.join("\n\n")}</p>
        </details>
      )}
    </div>
  );
}

function Detail(props: ControlProps & { finding: ProgramFinding; number: number }) {
  const { session, finding, number } = props;
  const detail = session.detail("finding", number);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="gm-finding-detail" aria-label="Finding" tabIndex={0}>
      <small>
        {finding.count > 1 ? "First in" : "In"} {finding.when}
      </small>
      {detail && detail.lines.length > 0 && (
        <div class="gm-listing gm-numbered" data-failure={isFailure(finding)}>
          {detail.lines.map(([line, text]) => (
            <div
              key={line}
              class="gm-line"
              data-number={line}
              data-sign={line === detail.line ? "▶" : ""}
              data-suspect={line === detail.line}
            >
              <Highlighted python={text} />
            </div>
          ))}
        </div>
      )}
      {detail?.reason && <pre>{detail.reason}</pre>}
    </section>
  );
}
