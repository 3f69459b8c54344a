import { useMemo, useState } from "preact/hooks";
import { count } from "../words";
import { diffText, type Line, readFailure } from "./diff";

const CONTEXT = 4;
const MAX_INDENT = 12;
const SIGNS = { same: "", removed: "−", added: "+" };

/** The message first, then the traceback, which stays closed until it is asked for. */
export function DiffView({ before, after }: { before: string; after: string }) {
  const [message, traceback] = useMemo(() => {
    const [old, now] = [readFailure(before), readFailure(after)];
    return [diffText(old.message, now.message), diffText(old.traceback, now.traceback)];
  }, [before, after]);
  const [open, setOpen] = useState(false);
  const changed = traceback.filter(({ change }) => change !== "same").length;
  return (
    <section class="gm-listing" aria-label="Exception diff">
      <Lines lines={message} />
      {traceback.length > 0 && (
        <button type="button" class="gm-more" aria-expanded={open} onClick={() => setOpen(!open)}>
          {open ? "▾" : "▸"} Traceback,{" "}
          {count(changed || traceback.length, changed ? "changed line" : "line")}
        </button>
      )}
      {open && <Lines lines={traceback} />}
    </section>
  );
}

function Lines({ lines }: { lines: Line[] }) {
  const [unfolded, unfold] = useState<Line[] | null>(null);
  const unchanged = lines.every(({ change }) => change === "same");
  const far = lines.map((_, at) => !unchanged && unfolded !== lines && isFarFromChange(lines, at));
  return (
    <>
      {lines.map((line, at) => {
        if (!far[at]) return <Row key={at} line={line} />;
        if (far[at - 1]) return null;
        const end = far.indexOf(false, at);
        const what = line.change === "same" ? "unchanged line" : "more removed line";
        return (
          <button key={at} type="button" class="gm-more" onClick={() => unfold(lines)}>
            ▸ {count((end < 0 ? lines.length : end) - at, what)}
          </button>
        );
      })}
    </>
  );
}

/** Long runs of removed lines fold too, or what replaced them would be out of sight. */
function isFarFromChange(lines: Line[], at: number): boolean {
  const { change } = lines[at];
  if (change === "added" || at < CONTEXT) return false;
  const around = lines.slice(at - CONTEXT, at + 1 + (change === "same" ? CONTEXT : 0));
  return around.every((line) => line.change === change);
}

function Row({ line: { change, words } }: { line: Line }) {
  const Changed = change === "added" ? "ins" : "del";
  // A long line wraps under its own first word.
  const indent = `${Math.min(
    MAX_INDENT,
    words
      .map(({ text }) => text)
      .join("")
      .search(/\S|$/) + 2,
  )}ch`;
  return (
    <div
      class="gm-line gm-hanging"
      style={{ "--gm-indent": indent }}
      data-change={change}
      data-sign={SIGNS[change]}
    >
      {words.map(({ text, changed }, at) => {
        const word = text.trimStart();
        if (!changed || !word) return text;
        return [text.slice(0, -word.length), <Changed key={at}>{word}</Changed>];
      })}
    </div>
  );
}
