// Marks the lines in which two of the compiler's listings differ.
import { diffArrays } from "diff";
import type { ListingLine } from "../types";

export type Marked = ListingLine & { change: "same" | "removed" | "added" };

export const unmarked = (lines: ListingLine[]): Marked[] =>
  lines.map((line) => ({ ...line, change: "same" }));

/** One listing with the lines of both, in order. */
export function merged(before: ListingLine[], after: ListingLine[]): Marked[] {
  const hunks = diffArrays(before, after, { comparator: (a, b) => a.text === b.text });
  return hunks.flatMap(({ value, added, removed }) =>
    value.map(
      (line): Marked => ({ ...line, change: added ? "added" : removed ? "removed" : "same" }),
    ),
  );
}

/** The two listings, each with only its own differences marked. */
export function sideBySide(left: ListingLine[], right: ListingLine[]): [Marked[], Marked[]] {
  const all = merged(left, right);
  const side = (lines: ListingLine[], other: Marked["change"]) =>
    all
      .filter(({ change }) => change !== other)
      .map(({ change }, at) => ({ ...lines[at], change }));
  return [side(left, "added"), side(right, "removed")];
}
