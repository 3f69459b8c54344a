import { expect, test } from "vitest";
import { diffCode } from "../../src/panel/code-diff";

const code = (...texts: string[]) => texts.map((text) => ({ text, node: text.split(" ")[0] }));
const shown = (lines: ReturnType<typeof diffCode>) =>
  lines.map(({ change, text }) => `${change}: ${text}`);

test("a rewritten line is followed by its replacement", () => {
  const lines = diffCode(
    code("a = f(x)", "b = g(a)", "c = h(b)"),
    code("b = g(x)", "c = h(b)"),
    new Map(),
  );
  expect(shown(lines)).toEqual([
    "removed: a = f(x)",
    "removed: b = g(a)",
    "added: b = g(x)",
    "kept: c = h(b)",
  ]);
});

test("new lines keep their positions", () => {
  const lines = diffCode(code("b = 2"), code("a = 1", "b = 2", "c = 3"), new Map());
  expect(shown(lines)).toEqual(["added: a = 1", "kept: b = 2", "added: c = 3"]);
});

test("without the candidate's code, lines are marked by the state of their nodes", () => {
  const states = new Map([
    ["a", "removed"],
    ["b", "input"],
  ] as const);
  const lines = diffCode(code("a = 1", "b = 2", "c = 3"), undefined, states);
  expect(lines.map(({ change }) => change)).toEqual(["removed", "input", "kept"]);
});
