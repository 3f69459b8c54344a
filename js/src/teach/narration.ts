// One sentence for each step, for a reader who has never heard of delta debugging.
import type { Scene } from "../scene";
import type { Snapshot, Trial, Verdict } from "../types";
import { count } from "../words";

/** Why the trial is made, and what it is. It says nothing of the verdict. */
export function whatAndWhy({ lesson, explanation }: Trial): string {
  const what = explanation.replace(/\.$/, "").replace(/^[A-Z](?=[a-z]+ )/, (c) => c.toLowerCase());
  return `To ${lesson.purpose}, ${what}`;
}

export function whatItTeaches(verdict: Verdict, { removed }: Trial): string {
  const cuts = removed.length > 0;
  return {
    same: cuts
      ? "it still fails, so the bug does not need what was removed"
      : "it still fails, so the change does not matter to the bug, and stays",
    passes: cuts
      ? "the failure is gone, so the bug needs something that was removed"
      : "the failure is gone, so the bug depends on what was changed",
    other: "it fails in another way, which may be another bug, so the change is undone",
    invalid:
      "the graph no longer runs at all, which says nothing about the bug, so the change is undone",
  }[verdict];
}

export function betweenSteps({ checkpoint, browsing }: Scene, snapshot: Snapshot): string {
  const calls = count(checkpoint.size.calls, "call");
  if (browsing) return `This graph of ${calls} is a checkpoint: a graph that the search kept.`;
  if (snapshot.phase === "done") {
    return `Every remaining edit makes the failure go away, so this graph of ${calls} is as small as the search can make it.`;
  }
  return `The bug hides somewhere in ${calls}, so each Step removes some, runs what is left, and keeps the smaller graph only if it still fails.`;
}
