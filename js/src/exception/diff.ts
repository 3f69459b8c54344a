// Compares two failures by line, then by word within the lines that changed.
import { diffArrays, diffWordsWithSpace } from "diff";

export interface Line {
  change: "same" | "removed" | "added";
  words: { text: string; changed: boolean }[];
}

const NOISE: [RegExp, string][] = [
  // First, since an environment may itself be in a temporary folder.
  [/[^\s"']*[\\/](?:site|dist)-packages[\\/]/g, ""],
  [/\b0x[0-9a-f]{6,}\b/gi, "0x…"],
  [/(?:\/private)?(?:\/var\/folders|\/var\/tmp|(?<![\w.])\/tmp)\/[^\s"':,)]+/g, "<temporary file>"],
  [/[^\s"'(=]*[\\/](?:torchinductor_|tmp\w{8}[\\/])[^\s"':,)]*/g, "<temporary file>"],
  [/[A-Z]:\\[^"'\n]*?\\Temp\\[^\s"':,)]+/g, "<temporary file>"],
  // `DifferenceView` shows these in a table.
  [/\n {2}at \[[\d, ]*\]: expected .*/g, ""],
  [/<eval_with_key>\.\d+/g, "<eval_with_key>"],
];
const TRACEBACK = "Traceback (most recent call last):";
// Comparing two huge, unrelated texts is quadratic; past this they count as wholly different.
const GIVE_UP = { maxEditLength: 600 };

/** Splits a failure's text, and hides the addresses and paths that change on every run. */
export function readFailure(text: string): { message: string; traceback: string } {
  const calm = NOISE.reduce((rest, [noise, stand]) => rest.replace(noise, stand), text);
  const at = calm.indexOf(`\n\n${TRACEBACK}`);
  if (at < 0) return { message: calm.trimEnd(), traceback: "" };
  return { message: calm.slice(0, at).trimEnd(), traceback: calm.slice(at).trim() };
}

export function readTheSame(before: string, after: string): boolean {
  const [old, now] = [readFailure(before), readFailure(after)];
  return old.message === now.message && old.traceback === now.traceback;
}

export function diffText(before: string, after: string): Line[] {
  const [old, now] = [before, after].map((text) => (text ? text.split("\n") : []));
  const hunks = diffArrays(old, now, GIVE_UP);
  if (!hunks) return [...whole(old, "removed"), ...whole(now, "added")];

  const lines: Line[][] = [];
  for (let index = 0; index < hunks.length; index++) {
    const { value, added, removed } = hunks[index];
    if (removed && hunks[index + 1]?.added) lines.push(byWord(value, hunks[++index].value));
    else lines.push(whole(value, removed ? "removed" : added ? "added" : "same"));
  }
  return lines.flat();
}

function whole(texts: string[], change: Line["change"]): Line[] {
  return texts.map((text) => ({ change, words: [{ text, changed: change !== "same" }] }));
}

function byWord(old: string[], now: string[]): Line[] {
  const pieces = diffWordsWithSpace(old.join("\n"), now.join("\n"), GIVE_UP);
  if (!pieces) return [...whole(old, "removed"), ...whole(now, "added")];

  const side = (change: "removed" | "added", other: "removed" | "added") => {
    const lines: Line[] = [{ change, words: [] }];
    for (const piece of pieces.filter((piece) => !piece[other])) {
      piece.value.split("\n").forEach((text, index) => {
        if (index > 0) lines.push({ change, words: [] });
        if (text) lines[lines.length - 1].words.push({ text, changed: piece[change] });
      });
    }
    return lines;
  };
  return [...side("removed", "added"), ...side("added", "removed")];
}
