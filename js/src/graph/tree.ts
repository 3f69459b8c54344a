// Nests a graph's nodes by module path, and by repeated blocks or runs where that leaves too many siblings.
// Groups only ever hold consecutive nodes, so folding them cannot make a cycle.
import type { GraphNode } from "../types";
import { longestRepeat } from "./repeats";

export interface Item {
  id: string;
  label: string;
  /** For a single node: the node, then the parameters that are drawn as part of it. */
  nodes: GraphNode[];
  /** Empty for a single node. */
  children: Item[];
  subgraph?: boolean;
  /** Its children are copies of one block. */
  repeated?: boolean;
}

interface Placed {
  item: Item;
  path: string[];
}

const MAX_SIBLINGS = 9;
const RUNS_PER_GROUP = 5;
const MAX_BESIDE_BLOCKS = 4;
const LEAST_SHARE_REPEATED = 0.25;
const MAX_NODES_WITH_PARAMETERS = 24;
const MAX_LOOSE_INPUTS = 4;

export const isInput = ({ op }: GraphNode) => op === "placeholder" || op === "get_attr";

export function buildTree(nodes: GraphNode[]): Item[] {
  return nest(place(nodes), 0);
}

/** One item per node. In a large graph, parameters join their first user and inputs go next to it. */
function place(nodes: GraphNode[]): Placed[] {
  const used = new Set(nodes.flatMap((node) => node.operands));
  const manyInputs = nodes.filter((n) => isInput(n) && !n.parameter).length > MAX_LOOSE_INPUTS;
  const waits = (node: GraphNode) =>
    nodes.length > MAX_NODES_WITH_PARAMETERS &&
    isInput(node) &&
    used.has(node.name) &&
    (node.parameter || manyInputs);

  const waiting = new Map<string, GraphNode>();
  const placed: Placed[] = [];
  for (const node of nodes) {
    if (waits(node)) {
      waiting.set(node.name, node);
      continue;
    }
    const path = node.module && !isInput(node) ? node.module.split(".") : [];
    const item = single(node);
    for (const name of node.operands) {
      const input = waiting.get(name);
      waiting.delete(name);
      if (input?.parameter) item.nodes.push(input);
      else if (input) placed.push({ item: single(input), path });
    }
    placed.push({ item, path });
  }
  return placed;
}

function single(node: GraphNode): Item {
  const item = { id: node.name, label: node.operator, nodes: [node], children: [] };
  if (!node.inner.length) return item;
  const opened = group(`subgraph ${node.name}`, [...buildTree(node.inner), item]);
  return { ...opened, id: node.name, subgraph: true };
}

function nest(placed: Placed[], depth: number): Item[] {
  const items: Item[] = [];
  for (let start = 0, end = 1; start < placed.length; start = end++) {
    const { item, path } = placed[start];
    if (path.length <= depth) {
      items.push(item);
      continue;
    }
    while (placed[end]?.path[depth] === path[depth]) end++;
    items.push(
      group(path.slice(0, depth + 1).join("."), nest(placed.slice(start, end), depth + 1)),
    );
  }
  return intoBlocks(items);
}

function intoBlocks(items: Item[]): Item[] {
  if (items.length <= MAX_SIBLINGS) return items;
  const repeat = longestRepeat(items.map(({ label }) => label));
  if (!repeat || repeat.length * repeat.times < LEAST_SHARE_REPEATED * items.length) {
    return intoRuns(items);
  }
  const { start, length, times } = repeat;
  const blocks = Array.from({ length: times }, (_, index) => {
    const block = items.slice(start + index * length, start + (index + 1) * length);
    return group(`block ${index + 1}`, intoBlocks(block));
  });
  const name = length === 1 ? items[start].label : "block";
  const side = (part: Item[]) => {
    const nested = intoBlocks(part);
    return nested.length > MAX_BESIDE_BLOCKS ? [group(spanOf(part), nested)] : nested;
  };
  return [
    ...side(items.slice(0, start)),
    { ...group(`${name} ×${times}`, intoRuns(blocks)), repeated: true },
    ...side(items.slice(start + times * length)),
  ];
}

const spanOf = (run: Item[]) => `${run[0].label} … ${run[run.length - 1].label}`;

function intoRuns(items: Item[]): Item[] {
  if (items.length <= MAX_SIBLINGS) return items;
  const length = Math.ceil(items.length / RUNS_PER_GROUP);
  return Array.from({ length: Math.ceil(items.length / length) }, (_, index) => {
    const run = items.slice(index * length, (index + 1) * length);
    return group(spanOf(run), intoRuns(run));
  });
}

function group(label: string, children: Item[]): Item {
  if (children.length === 1) return children[0];
  const nodes = children.flatMap((child) => child.nodes);
  return { id: `${nodes[0].name}..${nodes[nodes.length - 1].name}`, label, nodes, children };
}
