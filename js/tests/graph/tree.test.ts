import { expect, test } from "vitest";
import { buildTree, type Item } from "../../src/graph/tree";
import { call, chain, input, names } from "../nodes";

const labels = (items: Item[]) => items.map(({ label }) => label);
const everyItem = (items: Item[]): Item[] =>
  items.flatMap((item) => [item, ...everyItem(item.children)]);

test("nodes are nested by module path", () => {
  const modules = ["block.attention", "block.attention", "block.norm", ""];
  const tree = buildTree(chain(4, (i) => modules[i]));
  expect(labels(tree)).toEqual(["x", "block", "n3"]);
  expect(labels(tree[1].children)).toEqual(["block.attention", "n2"]);
});

test("a module that is called twice makes two groups, so folding cannot make a cycle", () => {
  const tree = buildTree(chain(5, (i) => (i === 2 ? "" : "shared")));
  expect(tree.map(({ id }) => id)).toEqual(["x", "n0..n1", "n2", "n3..n4"]);
});

test.each([8, 9, 50, 1000])(
  "a flat graph of %i calls keeps its order, in groups of at most nine",
  (calls) => {
    const tree = buildTree(chain(calls));
    const items = everyItem(tree);
    expect(names(tree.flatMap(({ nodes }) => nodes))).toEqual(names(chain(calls)));
    expect(Math.max(tree.length, ...items.map(({ children }) => children.length))).toBeLessThan(10);
    expect(new Set(items.map(({ id }) => id)).size).toBe(items.length);
  },
);

test("a parameter joins its first user only in a large graph", () => {
  const drawnWithLinear = (calls: number) => {
    const weight = input("w", { parameter: true });
    const tree = buildTree([weight, ...chain(calls), call("linear", ["w"]), call("again", ["w"])]);
    return names(everyItem(tree).find(({ id }) => id === "linear")?.nodes ?? []);
  };
  expect(drawnWithLinear(2)).toEqual(["linear"]);
  expect(drawnWithLinear(30)).toEqual(["linear", "w"]);
});

test("the repeated layers of a graph with no module paths become one fold", () => {
  const layer = ["mm", "add", "relu", "mm", "add", "norm"];
  const operators = ["embed", ...Array(34).fill(layer).flat(), "head"];
  const nodes = chain(operators.length).map((node, at) =>
    at ? { ...node, operator: operators[at - 1] } : node,
  );
  const tree = buildTree(nodes);
  expect(labels(tree)).toEqual(["x", "embed", "block ×34", "head"]);
  expect(names(tree.flatMap((item) => item.nodes))).toEqual(names(nodes));
  const last = everyItem(tree).find(({ label }) => label === "block 34");
  expect(labels(last?.children ?? [])).toEqual(layer);
});
