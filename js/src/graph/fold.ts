// Chooses which groups are open, so that a graph of any size stays readable.
import type { Item } from "./tree";

export interface Folded {
  items: Item[];
  /** Pairs of positions in `items`. */
  edges: [number, number][];
}

const ALWAYS_UNFOLDED = 36;
const COMFORTABLE_ITEMS = 12;

export const isFold = (item: Item) => item.children.length > 0;

const leaves = (item: Item): Item[] =>
  isFold(item) && !item.subgraph ? item.children.flatMap(leaves) : [item];

/** Opens the folds that hide `revealed` nodes, then the largest that fit, then those `opened`. */
export function fold(tree: Item[], revealed: string[], opened: ReadonlySet<string>): Folded {
  const wanted = (item: Item) => item.nodes.some(({ name }) => revealed.includes(name));
  let items = tree.flatMap(leaves);
  if (items.length > ALWAYS_UNFOLDED) {
    items = openLargest(openWhere(tree, (item) => !item.subgraph && wanted(item)));
  }
  items = openWhere(items, (item) => opened.has(item.id));
  return { items, edges: edgesBetween(items) };
}

/** The folds that must be open for a node to be seen. */
export function foldsAround(items: Item[], name: string): string[] {
  const holder = items.find((item) => item.nodes.some((node) => node.name === name));
  return holder && isFold(holder) && holder.id !== name
    ? [holder.id, ...foldsAround(holder.children, name)]
    : [];
}

function openWhere(items: Item[], wanted: (item: Item) => boolean): Item[] {
  return items.flatMap((item) =>
    isFold(item) && wanted(item) ? openWhere(item.children, wanted) : [item],
  );
}

function openLargest(items: Item[]): Item[] {
  const [largest] = items
    .filter((item) => isFold(item) && !item.subgraph && !item.repeated)
    .sort((a, b) => b.nodes.length - a.nodes.length);
  const opened = openWhere(items, (item) => item === largest);
  return largest && opened.length <= COMFORTABLE_ITEMS ? openLargest(opened) : items;
}

function edgesBetween(items: Item[]): [number, number][] {
  const owners = new Map(items.flatMap((item, at) => item.nodes.map(({ name }) => [name, at])));
  return items.flatMap((item, head) => {
    const tails = new Set(item.nodes.flatMap((node) => node.operands).map((n) => owners.get(n)));
    return [...tails].flatMap<[number, number]>((tail) =>
      tail === undefined || tail === head ? [] : [[tail, head]],
    );
  });
}
