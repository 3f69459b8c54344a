import { useLayoutEffect, useRef } from "preact/hooks";
import type { Scene } from "./scene";
import type { Session } from "./session";
import type { HistoryRow, Snapshot } from "./types";
import { count, VERDICTS } from "./words";

interface Props {
  session: Session;
  scene: Scene;
  selected: number | null;
  onSelect(index: number | null): void;
}

function historyRows(session: Session): HistoryRow[] | undefined {
  const { pages, recent } = session.snapshot.history;
  const full = Array.from({ length: pages }, (_, page) => session.detail("history", page));
  return full.every((page) => page !== undefined) ? [...full.flat(), ...recent] : undefined;
}

// A square root keeps the late, small steps visible next to the first, large ones.
function barHeight(nodes: number, { original }: Snapshot): number {
  return 24 * Math.sqrt(nodes / (original?.size.nodes ?? nodes));
}

function caption({ trial, attempt, checkpoint }: Scene, snapshot: Snapshot): string {
  if (trial && trial === attempt) {
    return `${attempt.explanation} ${VERDICTS[attempt.verdict].outcome}`;
  }
  if (trial) return `${trial.explanation} Does it still fail?`;
  if (snapshot.activity) return `${snapshot.activity}…`;
  if (snapshot.phase === "done") {
    return `Down to ${count(checkpoint.size.calls, "call")}, and nothing more can go. Export has the script.`;
  }
  return "Step takes some nodes away and keeps the cut if the failure stays. Run repeats that.";
}

export function History({ session, scene, selected, onSelect }: Props) {
  const { snapshot } = session;
  const known = useRef<HistoryRow[]>([]);
  known.current = historyRows(session) ?? known.current;
  const rows = known.current;
  const shown = selected ?? snapshot.latest;

  const strip = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (selected === null) strip.current?.scrollTo({ left: strip.current.scrollWidth });
  }, [rows.length, selected, snapshot.pending === null]);

  const moveWithArrows = (event: KeyboardEvent, from: number) => {
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: rows.length - 1 }[
      event.key
    ];
    if (to === undefined || !rows[to]) return;
    event.preventDefault();
    onSelect(to);
    (strip.current?.children[to] as HTMLElement | undefined)?.focus();
  };

  return (
    <section class="gm-history" aria-label="History">
      <span class="gm-heading">History</span>
      <div class="gm-strip" ref={strip}>
        {rows.map(({ verdict, nodes }, index) => {
          const label = `Attempt ${index + 1}. ${VERDICTS[verdict].words}. ${count(nodes, "node")} left.`;
          return (
            <button
              key={index}
              type="button"
              class="gm-attempt"
              data-verdict={verdict}
              title={label}
              aria-label={label}
              aria-pressed={index === shown}
              tabIndex={index === (shown ?? rows.length - 1) ? 0 : -1}
              onClick={() => onSelect(index)}
              onKeyDown={(event) => moveWithArrows(event, index)}
            >
              <i style={{ height: `${barHeight(nodes, snapshot)}px` }} />
              {VERDICTS[verdict].symbol}
            </button>
          );
        })}
        {snapshot.pending && <span class="gm-spinner" />}
      </div>
      <p class="gm-caption">{caption(scene, snapshot)}</p>
      {selected !== null && (
        <button type="button" class="gm-link" onClick={() => onSelect(null)}>
          Back to now
        </button>
      )}
    </section>
  );
}
