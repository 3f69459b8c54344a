import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { HistoryRow } from "../types";
import { DOES_NOT_COUNT, VERDICTS } from "../words";

interface Props {
  pages: HistoryRow[][];
  largest: number;
  shown: number | null;
  /** True while no attempt is selected. */
  following: boolean;
  waiting: boolean;
  onSelect(index: number): void;
}

// As in history.css. Off-screen pages are not laid out, so positions are computed from this.
const ATTEMPT_WIDTH = 20;
const BAR_HEIGHT = 14;

/** Draws each attempt as a bar for the failing graph's size, above its verdict's symbol. */
export function Strip({ pages, largest, shown, following, waiting, onSelect }: Props) {
  const total = pages.reduce((sum, page) => sum + page.length, 0);
  const strip = useRef<HTMLDivElement>(null);
  const reached = following || shown === null ? total : shown;
  useLayoutEffect(() => {
    if (!strip.current || !total) return;
    const { scrollLeft, clientWidth } = strip.current;
    const left = reached * ATTEMPT_WIDTH;
    if (left < scrollLeft || left + 2 * ATTEMPT_WIDTH > scrollLeft + clientWidth) {
      strip.current.scrollLeft = left - clientWidth / 2;
    }
  }, [reached]);

  const moveWithArrows = (event: KeyboardEvent, from: number) => {
    const all = strip.current?.querySelectorAll("button") ?? [];
    const keys = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: all.length - 1 };
    const to = keys[event.key as keyof typeof keys];
    if (!all[to]) return;
    event.preventDefault();
    onSelect(to);
    all[to].focus({ preventScroll: true });
  };

  return (
    <div class="gm-strip" ref={strip}>
      {pages.map((rows, page) => {
        const first = page * pages[0].length;
        const own = (at: number | null) => (at !== null && rows[at - first] ? at : null);
        return (
          <Page
            key={page}
            {...{ rows, first, largest, onSelect }}
            shown={own(shown)}
            tabStop={own(shown ?? total - 1)}
            onKey={moveWithArrows}
          />
        );
      })}
      {waiting && <span class="gm-spinner" />}
      {!total && !waiting && <small>History: each attempt will appear here.</small>}
    </div>
  );
}

interface PageProps extends Pick<Props, "largest" | "shown" | "onSelect"> {
  rows: HistoryRow[];
  first: number;
  tabStop: number | null;
  onKey(event: KeyboardEvent, index: number): void;
}

/** Rendered again only when its own rows change, which keeps a long history quick. */
function Page({ rows, first, largest, shown, tabStop, onSelect, onKey }: PageProps) {
  return useMemo(
    () => (
      <div class="gm-page" style={{ width: `${rows.length * ATTEMPT_WIDTH}px`, height: "34px" }}>
        {rows.map(({ verdict, nodes, counts }, at) => {
          const index = first + at;
          const words = counts ? VERDICTS[verdict].words : DOES_NOT_COUNT;
          const label = `Attempt ${index + 1}. ${words}. ${nodes.toLocaleString("en")} left.`;
          // A square root keeps the late, small steps visible next to the first, large ones.
          const height = `${BAR_HEIGHT * Math.sqrt(nodes / largest)}px`;
          return (
            <button
              key={index}
              type="button"
              class="gm-attempt"
              data-verdict={verdict}
              title={label}
              aria-label={label}
              aria-pressed={index === shown}
              tabIndex={index === tabStop ? 0 : -1}
              onClick={() => onSelect(index)}
              onKeyDown={(event) => onKey(event, index)}
            >
              <i style={{ height }} />
              {VERDICTS[verdict].symbol}
            </button>
          );
        })}
      </div>
    ),
    [rows.length, largest, shown, tabStop],
  );
}
