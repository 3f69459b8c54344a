import type { Attempt, Verdict } from "./types";

export const VERDICTS: Record<Verdict, { symbol: string; words: string; outcome: string }> = {
  same: { symbol: "✓", words: "Same failure: kept", outcome: "It still fails." },
  passes: { symbol: "✗", words: "No failure: put back", outcome: "The failure went away." },
  other: { symbol: "≠", words: "A different failure: put back", outcome: "It fails differently." },
  invalid: { symbol: "!", words: "Could not be run: put back", outcome: "It could not be run." },
};

export const DOES_NOT_COUNT = "Does not count: put back";

const NOT_RUN = { words: "From PyTorch's files", outcome: "It has not been run here." };

export function verdictOf({ verdict, remark, wasRun }: Attempt) {
  if (!wasRun) return { ...VERDICTS[verdict], ...NOT_RUN };
  if (!remark) return VERDICTS[verdict];
  const outcome = `${remark[0].toUpperCase()}${remark.slice(1)}.`;
  return { ...VERDICTS[verdict], words: DOES_NOT_COUNT, outcome };
}

export function count(amount: number, one: string, many = `${one}s`): string {
  return `${amount.toLocaleString("en")} ${amount === 1 ? one : many}`;
}

export function duration(seconds: number): string {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

export function shorten(text: string, length: number): string {
  if (text.length <= length) return text;
  const head = Math.floor((length - 1) / 2);
  return `${text.slice(0, head)}…${text.slice(head + 1 - length)}`;
}

/** How much is left of a case. */
export function extent(size: { calls: number; nodes: number }, part: string): string {
  return part === "node" ? count(size.calls, "call") : count(size.nodes, part);
}
