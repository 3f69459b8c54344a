import { Row } from "../exception/DiffView";
import { diffText, type Line } from "../exception/diff";
import type { Explanation } from "../types";
import { OUTCOMES, Prose } from "./Findings";

const lineByLine = ({ failing, passing }: { failing: string[]; passing: string[] }) =>
  Array.from({ length: Math.max(failing.length, passing.length) }, (_, at) => [
    failing[at] ?? "",
    passing[at] ?? "",
  ]);

export function Nearest({ change, hunks }: NonNullable<Explanation["nearest"]>) {
  const side = (lines: Line[], without: Line["change"]) => (
    <td>{lines.map((line, at) => line.change !== without && <Row key={at} line={line} />)}</td>
  );
  return (
    <section aria-label="Nearest graph that passes">
      <strong>The nearest graph that passes</strong>
      <p>
        <Prose text={change} />
      </p>
      <table class="gm-nearest">
        <thead>
          <tr>
            {(["same", "passes"] as const).map((verdict) => (
              <th key={verdict} data-finding={verdict}>
                {OUTCOMES[verdict].mark} {OUTCOMES[verdict].words}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {hunks.flatMap(lineByLine).map(([failing, passing], at) => {
            const lines = diffText(failing, passing);
            return (
              <tr key={at}>
                {side(lines, "added")}
                {side(lines, "removed")}
              </tr>
            );
          })}
        </tbody>
      </table>
    </section>
  );
}
