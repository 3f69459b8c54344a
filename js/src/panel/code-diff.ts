// Lines keep their order and node names never change, so two listings merge in one pass. A general
// diff would be quadratic on a cut of thousands of lines.
import type { CodeLine, NodeState } from "../types";

type Changed = CodeLine & { change: Exclude<NodeState, "changed"> };

/** Without `after`, only what the edit does to whole nodes is known. */
export function diffCode(
  before: CodeLine[],
  after: CodeLine[] | undefined,
  states: Map<string, NodeState>,
): Changed[] {
  const old = new Set(before.map(({ text }) => text));
  const now = after && new Set(after.map(({ text }) => text));
  const lines: Changed[] = [];
  let next = 0;
  const takeAdded = () => {
    while (after?.[next] && !old.has(after[next].text)) {
      lines.push({ ...after[next++], change: "added" });
    }
  };
  for (const line of before) {
    const stays = now?.has(line.text) ?? true;
    if (stays) {
      takeAdded();
      if (after?.[next]?.text === line.text) next++;
    }
    const state = states.get(line.node ?? "");
    const change = state === "input" || state === "removed" ? state : stays ? "kept" : "removed";
    lines.push({ ...line, change });
    // A line that was rewritten has its replacement straight after it.
    const successor = after?.[next];
    if (!stays && successor?.node === line.node && !old.has(successor.text)) {
      lines.push({ ...successor, change: "added" });
      next++;
    }
  }
  const rest = after?.slice(next).filter(({ text }) => !old.has(text)) ?? [];
  return [...lines, ...rest.map((line): Changed => ({ ...line, change: "added" }))];
}

/** Statements often have the same text, so a line is known by its statement and its text. */
export function diffSource(
  before: CodeLine[],
  after: CodeLine[] | undefined,
  states: Map<string, NodeState>,
): Changed[] {
  const keyed = (line: CodeLine) => ({ ...line, text: `${line.node}\n${line.text}` });
  return diffCode(before.map(keyed), after?.map(keyed), states).map((line) => ({
    ...line,
    text: line.text.slice(line.text.indexOf("\n") + 1),
  }));
}
