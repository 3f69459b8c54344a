// Chooses which lines of a failure are hidden until they are asked for.
import type { Line } from "./diff";

/** For each hidden line, the label of its fold. */
export type Folds = (string | undefined)[];

const CONTEXT = 4;
const SHORT_MESSAGE = 40;
const LONG_LINE = 600;

export const textOf = ({ words }: Line) => words.map(({ text }) => text).join("");

/** Whether a line is a C++ compiler error, rather than its command line or a note. */
export const isDiagnostic = (line: Line) => /:\d+: (fatal )?error: /.test(textOf(line));

export function messageFolds(lines: Line[]): Folds {
  const short = lines.length <= SHORT_MESSAGE && lines.every(({ change }) => change === "same");
  const diagnostics = lines.map(isDiagnostic);
  const folds = lines.map((line, at) => {
    const { change } = line;
    if (diagnostics.slice(Math.max(0, at - 2), at + 1).includes(true)) return undefined;
    if (at > 0 && textOf(line).length > LONG_LINE) return "very long line";
    if (short || change === "added" || at < CONTEXT) return undefined;
    // Long runs of removed lines fold too, or what replaced them would be out of sight.
    const around = lines.slice(at - CONTEXT, at + 1 + (change === "same" ? CONTEXT : 0));
    if (around.some((other) => other.change !== change)) return undefined;
    return change === "same" ? "unchanged line" : "more removed line";
  });
  // A fold takes as much room as one ordinary line.
  const alone = (at: number) => !folds[at - 1] && !folds[at + 1];
  return folds.map((what, at) =>
    alone(at) && textOf(lines[at]).length <= LONG_LINE ? undefined : what,
  );
}

/** Folds torch's own frames, except the last one, where the error was raised. */
export function torchFrames(lines: Line[]): Folds {
  const files = lines.map((line) => textOf(line).match(/^\s*File "([^"]*)"/)?.[1]);
  const last = files.findLastIndex(Boolean);
  let inTorch = false;
  return files.map((file, at) => {
    if (file) inTorch = at < last && /(^|[\\/])torch[\\/]/.test(file);
    return inTorch ? "torch-internal line" : undefined;
  });
}
