// Lays two checkpoints over each other. A node has one name in every checkpoint that holds it.
import { isInput } from "../graph/tree";
import type { Checkpoint, GraphNode, NodeState } from "../types";

export interface Comparison {
  before: Checkpoint;
  after: Checkpoint;
  /** `after`, with the nodes that only `before` has put back in. */
  merged: Checkpoint;
  /** Every node that differs. */
  states: Map<string, NodeState>;
}

export function compare(before: Checkpoint, after: Checkpoint): Comparison {
  const states = new Map<string, NodeState>();
  const [oldCalls, newCalls] = [calls(before), calls(after)];

  const stateOf = (old: GraphNode, now: GraphNode): NodeState => {
    if (isInput(now) && !isInput(old)) return "input";
    // A script that has not been run does not know the shapes of its calls.
    const reshaped = old.spec && now.spec && old.spec !== now.spec;
    const rewritten =
      old.operator !== now.operator ||
      old.operands.join() !== now.operands.join() ||
      oldCalls.get(old.name) !== newCalls.get(now.name);
    return reshaped || (rewritten && !(isInput(old) && isInput(now))) ? "changed" : "kept";
  };

  const mergeNode = (old: GraphNode | undefined, now: GraphNode | undefined): GraphNode => {
    const state = old && now ? stateOf(old, now) : old ? "removed" : "added";
    const node = (state === "input" ? old : (now ?? old)) as GraphNode;
    if (state !== "kept") states.set(node.name, state);
    return {
      ...node,
      operands: [...new Set([...node.operands, ...(old?.operands ?? [])])],
      output: now?.output ?? false,
      inner: mergeNodes(old?.inner ?? [], now?.inner ?? []),
    };
  };

  const mergeNodes = (old: GraphNode[], now: GraphNode[]): GraphNode[] =>
    pairs(old, now).map((pair) => mergeNode(...pair));

  const merged = { ...after, nodes: mergeNodes(before.nodes, after.nodes) };
  return { before, after, merged, states };
}

type Pair = [old: GraphNode | undefined, now: GraphNode | undefined];

/** In the old order. A new node goes before the next one that both graphs have. */
function pairs(old: GraphNode[], now: GraphNode[]): Pair[] {
  const [oldByName, nowByName] = [byName(old), byName(now)];
  const newBefore = new Map<string, Pair[]>();
  let waiting: Pair[] = [];
  for (const node of now) {
    const twin = oldByName.get(node.name);
    if (!twin) waiting.push([undefined, node]);
    // A call that became an input has moved to the top, so it cannot anchor new nodes.
    else if (isInput(twin) === isInput(node)) {
      newBefore.set(node.name, waiting);
      waiting = [];
    }
  }
  const placed = old.flatMap((node): Pair[] => [
    ...(newBefore.get(node.name) ?? []),
    [node, nowByName.get(node.name)],
  ]);
  return [...placed, ...waiting];
}

const byName = (nodes: GraphNode[]) => new Map(nodes.map((node) => [node.name, node]));
const calls = ({ code }: Checkpoint) => new Map(code.map(({ node, text }) => [node, text]));
