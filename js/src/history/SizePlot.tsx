import type { HistoryRow } from "../types";
import { count } from "../words";

interface Props {
  rows: HistoryRow[];
  start: number;
  largest: number;
  unit: string;
  shown: number | null;
  onSelect(index: number): void;
}

/** The whole run at a glance: the size of the failing graph against the queries spent. */
export function SizePlot({ rows, start, largest, unit, shown, onSelect }: Props) {
  const y = (nodes: number) => (1 - Math.log1p(nodes) / Math.log1p(largest)).toFixed(3);
  const steps = rows.map(({ nodes }, at) =>
    nodes === (rows[at - 1]?.nodes ?? start) ? "" : `H${at + 1}V${y(nodes)}`,
  );
  const width = rows.length + 1;
  return (
    <div class="gm-plot" title="The size of the failing graph, on a log scale">
      <small>↑ {count(largest, unit)}</small>
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the strip beside it takes the keys */}
      <svg
        role="img"
        aria-label="Size against queries"
        viewBox={`0 -0.05 ${width} 1.05`}
        preserveAspectRatio="none"
        onClick={({ clientX, currentTarget }) => {
          const box = currentTarget.getBoundingClientRect();
          const index = Math.floor(((clientX - box.left) / box.width) * width) - 1;
          if (rows.length) onSelect(Math.max(0, Math.min(rows.length - 1, index)));
        }}
      >
        <path d={`M-1 2V${y(start)}${steps.join("")}H${width + 1}V2`} />
        {shown !== null && <path class="gm-cursor" d={`M${shown + 1.5} -1V2`} />}
      </svg>
      <small>{count(rows.length, "attempt")} →</small>
    </div>
  );
}
