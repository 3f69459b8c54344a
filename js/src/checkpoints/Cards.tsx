import { useLayoutEffect, useRef } from "preact/hooks";
import type { Snapshot } from "../types";
import { count } from "../words";
import { outcomeWords, rerunsOf } from "./outcome";

interface Props {
  snapshot: Snapshot;
  shown: number;
  compared: number | null;
  onShow(number: number): void;
  onCompare(number: number): void;
}

/** A card for each checkpoint: its name, its size, and a line for each device that re-ran it. */
export function Cards({ snapshot, shown, compared, onShow, onCompare }: Props) {
  const rows = snapshot.checkpoints;
  const largest = rows.reduce((most, { nodes }) => Math.max(most, nodes), 1);
  const list = useRef<HTMLDivElement>(null);
  const card = (number: number) => list.current?.children[number] as HTMLElement | undefined;
  useLayoutEffect(() => {
    // scrollIntoView would scroll the notebook as well.
    const [pane, own] = [list.current, card(shown)];
    if (!pane || !own) return;
    const left = own.offsetLeft - pane.scrollLeft;
    if (left < 0 || left + own.offsetWidth > pane.clientWidth) {
      pane.scrollLeft = own.offsetLeft - (pane.clientWidth - own.offsetWidth) / 2;
    }
  }, [shown]);

  const moveWithKeys = (event: KeyboardEvent, from: number) => {
    const keys = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: rows.length - 1 };
    const to = { ...keys, Enter: from, " ": from }[event.key];
    if (to === undefined || !rows[to]) return;
    event.preventDefault();
    (event.shiftKey ? onCompare : onShow)(to);
    card(to)?.focus();
  };

  return (
    <div
      class="gm-cards"
      role="listbox"
      aria-label="Pick one"
      aria-orientation="horizontal"
      ref={list}
    >
      {rows.map(({ label, nodes, change }, number) => {
        const reruns = rerunsOf(snapshot, number);
        return (
          <div
            key={number}
            class="gm-card"
            role="option"
            title={`${label || `Checkpoint ${number}`}\nShift-click to compare with it.`}
            data-checkpoint={number}
            data-compared={number === compared}
            aria-selected={number === shown}
            tabIndex={number === shown ? 0 : -1}
            onClick={({ shiftKey }) => (shiftKey ? onCompare : onShow)(number)}
            onKeyDown={(event) => moveWithKeys(event, number)}
          >
            <span>
              <span class="gm-number">
                {compared !== null && (number === compared ? "− " : number === shown && "+ ")}
                {number}
              </span>
              <b>{count(nodes, snapshot.part)}</b>
              {number === snapshot.checkpoint?.number && <em>current</em>}
            </span>
            <small>{[origin(snapshot, number), change].filter(Boolean).join(": ")}</small>
            {reruns.map((rerun) => (
              <small key={rerun.device} data-outcome={rerun.verdict}>
                {outcomeWords(rerun)}
              </small>
            ))}
            <i style={{ width: `${100 * Math.sqrt(nodes / largest)}%` }} />
          </div>
        );
      })}
    </div>
  );
}

/** Where a checkpoint came from: a file, or a strategy. Many have the same number of nodes. */
export function origin({ checkpoints: rows, strategies }: Snapshot, number: number): string {
  const { label, parent, confirmed, strategy } = rows[number];
  if (parent === null) return shortLabel(label) || "as captured";
  if (confirmed && !rows[parent].confirmed) return `${parent}, confirmed here`;
  if (!confirmed) return shortLabel(label);
  const title = strategies.find(({ name }) => name === strategy)?.title;
  return [title, parent !== number - 1 && `from ${parent}`].filter(Boolean).join(", ");
}

export const shortLabel = (path: string) => path.split(/[/\\]/).filter(Boolean).at(-1) ?? "";
