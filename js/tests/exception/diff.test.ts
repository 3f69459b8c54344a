import { expect, test } from "vitest";
import { diffText, readFailure, readTheSame } from "../../src/exception/diff";
import { textOf } from "../../src/exception/folds";

test("a changed line highlights only the words that differ", () => {
  const lines = diffText("Error\nsize 8 is wrong", "Error\nsize 2 is wrong");
  const highlighted = lines.map(({ change, words }) => [
    change,
    words.filter(({ changed }) => changed).map(({ text }) => text),
  ]);
  expect(highlighted).toEqual([
    ["same", []],
    ["removed", ["8"]],
    ["added", ["2"]],
  ]);
});

test.each([
  ["a\nb\nc", "a\nc"],
  ["a b\n\nc d", "a x\ny\nc d\n"],
  ["", "new"],
  ["old", ""],
])("both texts can be read back from the diff of %j and %j", (before, after) => {
  const lines = diffText(before, after);
  const without = (change: string) =>
    lines
      .filter((line) => line.change !== change)
      .map(textOf)
      .join("\n");
  expect([without("added"), without("removed")]).toEqual([before, after]);
});

test("huge unrelated texts are shown as wholly removed and added", () => {
  const text = (word: string) => Array.from({ length: 400 }, (_, i) => `${word} ${i}`).join("\n");
  const lines = diffText(text("old"), text("new"));
  expect(lines.map(({ change }) => change)).toEqual([
    ...Array(400).fill("removed"),
    ...Array(400).fill("added"),
  ]);
  expect(lines[0].words).toEqual([{ text: "old 0", changed: true }]);
});

test.each([
  ["object at 0x7f3a12bc", "object at 0x7f99ffe0"],
  ["in /tmp/torchinductor_a/x.cpp: bad", "in /tmp/torchinductor_b/y.cpp: bad"],
  ['File "/a/site-packages/torch/x.py"', 'File "/b/dist-packages/torch/x.py"'],
  ["<eval_with_key>.3", "<eval_with_key>.41"],
])("%j and %j count as the same failure text", (before, after) => {
  expect(readTheSame(before, after)).toBe(true);
});

test.each([
  ["size 8", "size 2"],
  ['File "/tmp/env/site-packages/torch/x.py"', 'File "/tmp/env/site-packages/torch/y.py"'],
])("%j and %j count as different", (before, after) => {
  expect(readTheSame(before, after)).toBe(false);
});

test("a failure is split into its message and its traceback", () => {
  const traceback = 'Traceback (most recent call last):\n  File "model.py"';
  expect(readFailure(`Boom\n\n${traceback}\n`)).toEqual({ message: "Boom", traceback });
  expect(readFailure("Boom\n")).toEqual({ message: "Boom", traceback: "" });
});
