import { nodeStates, type Scene } from "../scene";
import type { Session } from "../session";
import type { diffCode } from "./code-diff";

export const SIGNS = { kept: "", removed: "−", input: "→", added: "+" };

/** The scene's code, marked with what its attempt or its comparison changes. */
export function sceneLines(session: Session, scene: Scene, diff: typeof diffCode) {
  const { trial, attempt, checkpoint, comparison } = scene;
  const after = attempt && trial === attempt ? session.detail("code", attempt.index) : undefined;
  const lines = comparison
    ? diff(comparison.before.code, comparison.after.code, comparison.states)
    : diff(checkpoint.code, after, nodeStates(scene));
  return { lines, after };
}
