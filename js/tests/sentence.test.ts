import { expect, test } from "vitest";
import { splitAtNames } from "../src/Sentence";

const linked = (text: string, ...names: string[]) =>
  splitAtNames(text, new Set(names)).filter((_, at) => at % 2);

test("whole names are linked, and the sentence is unchanged", () => {
  const text = "Skip add_1: its users read add instead.";
  expect(linked(text, "add", "add_1", "add_12")).toEqual(["add_1", "add"]);
  expect(splitAtNames(text, new Set(["add"])).join("")).toBe(text);
});

test("operators and ordinary words are not taken for nodes", () => {
  const text = "Remove 3 nodes, from linear (x_3) to aten.sum.default (output).";
  expect(linked(text, "linear", "x_3", "to", "sum", "output")).toEqual(["x_3", "output"]);
});
