import { expect, test } from "vitest";
import { diffText } from "../../src/exception/diff";
import { type Folds, messageFolds, torchFrames } from "../../src/exception/folds";

const numbered = (count: number) => Array.from({ length: count }, (_, i) => `line ${i}`);
const diff = (before: string[], after = before) => diffText(before.join("\n"), after.join("\n"));
const visible = (folds: Folds) => folds.flatMap((fold, at) => (fold ? [] : [at]));

test("a short unchanged message is shown whole, and a long one shows its start", () => {
  expect(visible(messageFolds(diff(numbered(40))))).toHaveLength(40);
  expect(visible(messageFolds(diff(numbered(41))))).toEqual([0, 1, 2, 3]);
});

test("four lines stay visible on each side of a change", () => {
  const folds = messageFolds(diff(numbered(60), numbered(60).toSpliced(30, 0, "new")));
  expect(visible(folds)).toEqual([0, 1, 2, 3, 26, 27, 28, 29, 30, 31, 32, 33, 34]);
});

test("a C++ error and the two lines after it are never folded", () => {
  const lines = numbered(60).with(30, "kernel.cpp:12:5: error: no match");
  expect(visible(messageFolds(diff(lines)))).toEqual([0, 1, 2, 3, 30, 31, 32]);
});

test("a single line is folded only if it is very long", () => {
  const folds = messageFolds(diff(numbered(12), numbered(12).toSpliced(9, 0, "new")));
  expect(visible(folds)).toHaveLength(13);
  expect(messageFolds(diff(["Error", "x".repeat(601)]))).toEqual([undefined, "very long line"]);
});

test("torch's frames are folded, except the one that raised", () => {
  const files = ["my_torch/model.py", "torch/nn/module.py", "torch/_inductor/ir.py"];
  const lines = files.flatMap((file) => [`  File "${file}", line 1`, "    code()"]);
  expect(visible(torchFrames(diff(lines)))).toEqual([0, 1, 4, 5]);
});
