import type { Beat, Lesson } from "../types";

interface Props {
  lesson: Lesson;
  granularity: number;
  /** The lines that this step has been through. The last is the running one. */
  beats: Beat[];
}

export function Pseudocode({ lesson, granularity, beats }: Props) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="gm-pseudocode" aria-label="Pseudocode" tabIndex={0}>
      <small>
        <b>{lesson.title}</b>
        {lesson.usesGranularity && ` · n = ${granularity}, the granularity`}
      </small>
      {lesson.lines.map(([beat, text], at) => (
        <div
          key={at}
          class="gm-line gm-hanging"
          style={{ "--gm-indent": `${text.search(/\S|$/) / 2 + 2}ch` }}
          data-beat={beat}
          data-sign={beat === beats.at(-1) ? "▶" : beats.includes(beat) ? "·" : ""}
          aria-current={beat === beats.at(-1) ? "step" : undefined}
        >
          {text.replace(/^ +/, (indent) => indent.slice(indent.length / 2))}
        </div>
      ))}
    </section>
  );
}
