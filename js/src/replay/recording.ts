// Unpacks the recording that graphmin_widget/view/recording.py embeds in an exported page.
import type { Details, PackedFailure, Recording, Spans } from "../types";

const rows = <Row>(table: Row[], spans: Spans) =>
  spans.flatMap(([start, end]) => table.slice(start, end));

/** For each kind of detail, how to get it out of the recording. */
export function readers(recording: Recording): {
  [Kind in keyof Details]: (number: number) => Details[Kind] | undefined;
} {
  const { checkpoints, attempts, tables } = recording;
  const text = (spans: Spans) => rows(tables.text, spans).join("\n");
  const failure = (packed: PackedFailure) => ({ ...packed, text: text(packed.text) });
  return {
    checkpoint(number) {
      const point = checkpoints[number];
      const [nodes, code] = [rows(tables.nodes, point.nodes), rows(tables.code, point.code)];
      return { ...point, nodes, code, failure: failure(point.failure) };
    },
    attempt(index) {
      const attempt = attempts[index];
      const output = text(attempt.output);
      return { ...attempt, output, failure: attempt.failure && failure(attempt.failure) };
    },
    code(index) {
      const { code, base, after } = attempts[index];
      const spans = after === base ? code : checkpoints[after].code;
      return spans ? rows(tables.code, spans) : undefined;
    },
    finding: (number) => recording.findings[number - 1],
    errors: (number) => recording.errors[number],
    history: (page) => recording.history[page],
    failure: (number) => failure(recording.failures[number]),
  };
}
