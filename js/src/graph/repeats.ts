// Finds the repeated layers of a graph that has no module paths, from its operators alone.

export interface Repeat {
  start: number;
  length: number;
  times: number;
}

// This keeps the search linear in the size of the graph.
const LONGEST_BLOCK = 1000;

/** The block that covers the most labels by repeating without a gap. Ties go to the shortest. */
export function longestRepeat(labels: string[]): Repeat | undefined {
  const numbers = new Map<string, number>();
  const codes = Int32Array.from(labels, (label) => {
    if (!numbers.has(label)) numbers.set(label, numbers.size);
    return numbers.get(label) ?? 0;
  });
  let best: Repeat | undefined;
  let covered = 0;
  for (let length = 1; length <= Math.min(LONGEST_BLOCK, codes.length / 2); length++) {
    let matches = 0;
    for (let at = 0; at + length < codes.length; at++) {
      matches = codes[at] === codes[at + length] ? matches + 1 : 0;
      if (matches < length || matches + length <= covered || matches % length) continue;
      covered = matches + length;
      best = { start: at + 1 - matches, length, times: covered / length };
    }
  }
  return best;
}
