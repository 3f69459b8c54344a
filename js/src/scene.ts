// Decides what the screen is about: a checkpoint, and perhaps an edit drawn over it.
import { useRef } from "preact/hooks";
import type { Session } from "./session";
import type { Attempt, Checkpoint, NodeState, Trial } from "./types";

export interface Scene {
  checkpoint: Checkpoint;
  /** The edit that is highlighted: the one being queried, or the attempt. */
  trial: Trial | null;
  /** The attempt whose verdict is shown. While a query runs, it is the one before. */
  attempt: Attempt | null;
}

function sceneFor(session: Session, selected: number | null): Scene | undefined {
  const { checkpoint: current, pending, latest } = session.snapshot;
  if (!current) return;
  const index = selected ?? latest;
  const attempt = index === null ? null : session.detail("attempt", index);
  if (attempt === undefined) return;
  const trial = selected === null ? (pending ?? attempt) : attempt;
  const checkpoint = session.detail("checkpoint", trial?.base ?? current.number);
  return checkpoint && { checkpoint, trial, attempt };
}

/** The scene for a selection. The last one stays up while details are on their way. */
export function useScene(session: Session, selected: number | null) {
  const last = useRef<Scene | undefined>(undefined);
  const scene = sceneFor(session, selected);
  last.current = scene ?? last.current;
  return { scene: last.current, loading: !scene && session.snapshot.checkpoint !== null };
}

/** What the scene's edit does to each node that it touches. */
export function nodeStates({ checkpoint, trial }: Scene): Map<string, NodeState> {
  const states = new Map<string, NodeState>();
  for (const [spans, state] of [
    [trial?.removed, "removed"],
    [trial?.newInputs, "input"],
  ] as const) {
    for (const [start, end] of spans ?? []) {
      for (const node of checkpoint.nodes.slice(start, end)) states.set(node.name, state);
    }
  }
  return states;
}
