import { useMemo, useState } from "preact/hooks";
import { count } from "../words";
import { diffText, type Line, readFailure } from "./diff";
import { type Folds, isDiagnostic, messageFolds, textOf, torchFrames } from "./folds";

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
      <Lines lines={message} foldsOf={messageFolds} />
      {traceback.length > 0 && (
        <button type="button" class="gm-more" aria-expanded={open} onClick={() => setOpen(!open)}>
          {open ? "▾" : "▸"} Traceback,{" "}
          {count(changed || traceback.length, changed ? "changed line" : "line")}
        </button>
      )}
      {open && <Lines lines={traceback} foldsOf={torchFrames} />}
    </section>
  );
}

function Lines({ lines, foldsOf }: { lines: Line[]; foldsOf(lines: Line[]): Folds }) {
  const [unfolded, unfold] = useState<Line[] | null>(null);
  const folds = useMemo(() => (unfolded === lines ? [] : foldsOf(lines)), [lines, unfolded]);
  return (
    <>
      {lines.map((line, at) => {
        const what = folds[at];
        if (!what) return <Row key={at} line={line} />;
        if (folds[at - 1] === what) return null;
        let end = at;
        while (folds[end] === what) end++;
        return (
          <button key={at} type="button" class="gm-more" onClick={() => unfold(lines)}>
            ▸ {count(end - at, what)}
          </button>
        );
      })}
    </>
  );
}

export function Row({ line }: { line: Line }) {
  const { change, words } = line;
  const Changed = change === "added" ? "ins" : "del";
  // A long line wraps under its own first word.
  const indent = `${Math.min(MAX_INDENT, textOf(line).search(/\S|$/) + 2)}ch`;
  return (
    <div
      class="gm-line gm-hanging"
      style={{ "--gm-indent": indent }}
      data-diagnostic={isDiagnostic(line)}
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
