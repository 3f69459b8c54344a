// Builds small graphs for the tests.
import type { GraphNode } from "../src/types";

export const call = (name: string, operands: string[], more?: Partial<GraphNode>): GraphNode => ({
  name,
  op: "call_function",
  operator: name,
  operands,
  spec: "f32[2]",
  stride: "(1,)",
  statistics: "",
  module: "",
  source: "",
  parameter: false,
  output: false,
  inner: [],
  ...more,
});

export const input = (name: string, more?: Partial<GraphNode>) =>
  call(name, [], { op: "placeholder", ...more });

/** The input `x`, then calls `n0`, `n1`, … that each use the node before. */
export const chain = (calls: number, moduleOf = (_index: number) => "") => [
  input("x"),
  ...Array.from({ length: calls }, (_, i) =>
    call(`n${i}`, [i ? `n${i - 1}` : "x"], { module: moduleOf(i) }),
  ),
];

export const names = (nodes: GraphNode[]) => nodes.map(({ name }) => name);
