import { expect, test } from "vitest";
import { type Folded, fold, foldsAround, isFold } from "../../src/graph/fold";
import { buildTree } from "../../src/graph/tree";
import { call, chain, input, names } from "../nodes";

const ids = ({ items }: Folded) => items.map(({ id }) => id);
const none = new Set<string>();
const large = buildTree(chain(500));

test("a small graph is drawn without folds", () => {
  const nodes = chain(35, () => "block");
  expect(ids(fold(buildTree(nodes), [], none))).toEqual(names(nodes));
});

test("a large graph is folded to a few boxes that cover every node", () => {
  const { items, edges } = fold(large, [], none);
  expect(items.length).toBeLessThanOrEqual(16);
  expect(names(items.flatMap(({ nodes }) => nodes))).toEqual(names(chain(500)));
  expect(edges).toEqual(items.slice(1).map((_, at) => [at, at + 1]));
});

test("a hidden node is drawn once it is revealed, or its folds are opened", () => {
  expect(ids(fold(large, [], none))).not.toContain("n250");
  expect(ids(fold(large, ["n250"], none))).toContain("n250");
  expect(ids(fold(large, [], new Set(foldsAround(large, "n250"))))).toContain("n250");
  expect(foldsAround(large, "missing")).toEqual([]);
});

test("a subgraph stays folded until the user opens it", () => {
  const inner = [input("body/a"), call("body/sin", ["body/a"])];
  const tree = buildTree([call("body", ["body/sin"], { inner })]);
  expect(fold(tree, ["body/sin"], none).items.map(isFold)).toEqual([true]);
  expect(ids(fold(tree, [], new Set(["body"])))).toEqual(["body/a", "body/sin", "body"]);
});

test("an operand that is used twice gets one edge", () => {
  expect(fold(buildTree([input("x"), call("add", ["x", "x"])]), [], none).edges).toEqual([[0, 1]]);
});
