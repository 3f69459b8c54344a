// Decides what the widget shows: a checkpoint, and perhaps an edit or another checkpoint
// drawn over it.
import { useRef } from "preact/hooks";
import { type Comparison, compare } from "./checkpoints/compare";
import type { Session } from "./session";
import type { Attempt, Checkpoint, GraphNode, NodeState, Trial } from "./types";

export interface Scene {
  checkpoint: Checkpoint;
  /** The edit that is highlighted: the one being queried or previewed, or the attempt. */
  trial: Trial | null;
  /** The attempt whose verdict is shown. While a query runs, it is the one before. */
  attempt: Attempt | null;
  previewing: boolean;
  /** Whether the user picked this checkpoint. If not, it is the search's. */
  browsing?: boolean;
  /** With one, `checkpoint` holds the nodes of both sides. */
  comparison?: Comparison;
}

/** The checkpoint that the user is looking at, and the one that it is compared to. */
export function browsed({ selection, snapshot }: Session) {
  const { attempt, checkpoint, compareTo } = selection;
  const number = checkpoint ?? (compareTo === null ? undefined : snapshot.checkpoint?.number);
  if (attempt !== null || number === undefined) return;
  const other = compareTo === "previous" ? snapshot.checkpoints[number]?.parent : compareTo;
  return { number, compared: other === number ? null : (other ?? null) };
}

function sceneFor(session: Session, last: Scene | undefined): Scene | undefined {
  const picked = browsed(session);
  if (!picked) return searchScene(session, last);
  const after = session.detail("checkpoint", picked.number);
  const before = picked.compared === null ? null : session.detail("checkpoint", picked.compared);
  if (!after || before === undefined) return;
  const plain = {
    checkpoint: after,
    trial: null,
    attempt: null,
    previewing: false,
    browsing: true,
  };
  if (!before) return plain;
  return { ...plain, ...overlaid(before, after, last) };
}

function overlaid(before: Checkpoint, after: Checkpoint, last: Scene | undefined) {
  // Reuse the comparison, because a new object would trigger a new layout.
  const known = last?.comparison;
  const comparison =
    known?.before === before && known.after === after ? known : compare(before, after);
  return { checkpoint: comparison.merged, comparison };
}

function searchScene(session: Session, last: Scene | undefined): Scene | undefined {
  const selected = session.selection.attempt;
  const { checkpoint: current, pending, preview, latest } = session.snapshot;
  if (!current) return;
  const previewing = selected === null && !pending && preview !== null;
  const index = previewing ? null : (selected ?? latest);
  const attempt = index === null ? null : session.detail("attempt", index);
  if (attempt === undefined) return;
  const trial = selected === null ? (pending ?? preview ?? attempt) : attempt;
  const checkpoint = session.detail("checkpoint", trial?.base ?? current.number);
  if (!checkpoint) return;
  const scene = { checkpoint, trial, attempt, previewing };
  if (trial !== attempt || !attempt?.addsNodes || attempt.after === attempt.base) return scene;
  // The new nodes cannot be drawn as marks on the old graph.
  const after = session.detail("checkpoint", attempt.after);
  return after && { ...scene, ...overlaid(checkpoint, after, last) };
}

/** The scene for a selection. The previous one stays visible while details load. */
export function useScene(session: Session) {
  const last = useRef<Scene | undefined>(undefined);
  const scene = sceneFor(session, last.current);
  last.current = scene ?? last.current;
  return { scene: last.current, loading: !scene && session.snapshot.checkpoint !== null };
}

/** The nodes, and those of their subgraphs. */
export function withInner(nodes: GraphNode[]): GraphNode[] {
  return nodes.flatMap((node) => (node.inner.length ? [...withInner(node.inner), node] : node));
}

/** The node of the outer graph that holds this one. Only those can be cut or pinned. */
export const outermost = (name: string) => name.split("/")[0];

/** The node to centre on: one at the boundary between the edit and the rest of the graph. */
export function changedNode({
  checkpoint: { nodes },
  trial,
  comparison,
}: Scene): string | undefined {
  if (comparison) {
    const { states } = comparison;
    const stays = nodes.filter(({ name }) => states.get(name) !== "removed");
    return (stays.findLast(({ name }) => states.has(name)) ?? stays.at(-1))?.name;
  }
  if (!trial) return;
  const input = trial.newInputs.at(-1);
  if (input) return nodes[input[1] - 1].name;
  // If most of the graph is removed, focus on the nodes that remain.
  if (2 * trial.size.nodes < nodes.length) {
    const [start, end] = trial.removed.at(-1) ?? [];
    return nodes[(end === nodes.length ? (start ?? 0) : nodes.length) - 1]?.name;
  }
  const call = trial.removed.find(([, end]) => nodes[end - 1].operands.length);
  const span = call ?? trial.removed[0];
  return span && nodes[span[0] === 0 ? span[1] - 1 : span[0]].name;
}

/** What the scene's edit does to each node that it touches. */
export function nodeStates({ checkpoint, trial, comparison }: Scene): Map<string, NodeState> {
  if (comparison) return comparison.states;
  const states = new Map<string, NodeState>();
  for (const [spans, state] of [
    [trial?.removed, "removed"],
    [trial?.newInputs, "input"],
  ] as const) {
    for (const [start, end] of spans ?? []) {
      for (const node of withInner(checkpoint.nodes.slice(start, end)))
        states.set(node.name, state);
    }
  }
  return states;
}
