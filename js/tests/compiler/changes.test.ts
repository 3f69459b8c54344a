import { expect, test } from "vitest";
import { merged, sideBySide } from "../../src/compiler/changes";

const lines = (node: string, ...texts: string[]) =>
  texts.map((text) => ({ text, nodes: [node], error: "" }));
const [before, after] = [
  lines("old", "x", "bmm", "softmax", "end"),
  lines("new", "x", "sdpa", "end"),
];

test("a rewrite shows its old lines, then its new ones", () => {
  expect(merged(before, after).map(({ text, change }) => `${change} ${text}`)).toEqual([
    "same x",
    "removed bmm",
    "removed softmax",
    "added sdpa",
    "same end",
  ]);
});

test("side by side, each listing keeps its own lines and origins", () => {
  const [left, right] = sideBySide(before, after);
  expect(left.map(({ change, ...line }) => line)).toEqual(before);
  expect(right.map(({ change }) => change)).toEqual(["same", "added", "same"]);
});
