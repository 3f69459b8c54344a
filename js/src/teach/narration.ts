// One sentence for each step, for a reader who has never heard of delta debugging.
import type { Scene } from "../scene";
import type { Snapshot, Trial } from "../types";
import { extent } from "../words";

/** Why the trial is made, and what it is. It says nothing of the verdict. */
export function whatAndWhy({ lesson, explanation }: Trial): string {
  const what = explanation.replace(/\.$/, "").replace(/^[A-Z](?=[a-z]+ )/, (c) => c.toLowerCase());
  return `To ${lesson.purpose}, ${what}`;
}

export function betweenSteps({ checkpoint, browsing }: Scene, snapshot: Snapshot): string {
  const calls = extent(checkpoint.size, snapshot.part);
  const kind = snapshot.noun;
  if (browsing) return `This ${kind} of ${calls} is a checkpoint: a ${kind} that the search kept.`;
  if (snapshot.phase === "done") {
    return `No edit that is left keeps the failure, so this ${kind} of ${calls} is as small as the search can make it.`;
  }
  return `The bug hides somewhere in ${calls}, so each Step removes some, runs what is left, and keeps the smaller ${kind} only if it still fails.`;
}
