import { expect, test } from "vitest";
import { compare } from "../../src/checkpoints/compare";
import type { Checkpoint, GraphNode } from "../../src/types";
import { call, chain, input, names } from "../nodes";

const checkpoint = (nodes: GraphNode[]): Checkpoint => ({
  number: 0,
  parent: null,
  label: "",
  confirmed: true,
  hasGraph: true,
  canBeLocated: false,
  size: { calls: 0, nodes: nodes.length },
  nodes,
  code: [],
  failure: { kind: "", title: "", text: "", suspects: [], difference: null },
});

test("a cut shows the removed nodes and the call that became an input", () => {
  const { states, merged } = compare(
    checkpoint(chain(3)),
    checkpoint([input("n1"), call("n2", ["n1"])]),
  );
  expect(Object.fromEntries(states)).toEqual({ x: "removed", n0: "removed", n1: "input" });
  expect(names(merged.nodes)).toEqual(["x", "n0", "n1", "n2"]);
});

test("a new node is placed before its user, which counts as changed", () => {
  const after = [input("x"), call("cast", ["x"]), call("n0", ["cast"])];
  const { states, merged } = compare(checkpoint(chain(1)), checkpoint(after));
  expect(Object.fromEntries(states)).toEqual({ cast: "added", n0: "changed" });
  expect(names(merged.nodes)).toEqual(["x", "cast", "n0"]);
});

test("a different shape is a change, but an unknown shape is not", () => {
  const stateWith = (spec: string) =>
    compare(checkpoint([input("x")]), checkpoint([input("x", { spec })])).states.get("x");
  expect([stateWith("f32[1]"), stateWith("")]).toEqual(["changed", undefined]);
});
