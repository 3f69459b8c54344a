import type { NodeState } from "../types";
import { isFold } from "./fold";
import { GAP, label } from "./label";
import type { Box } from "./layout";
import { type Item, isInput } from "./tree";

export interface Marks {
  state: NodeState;
  /** How many of the item's nodes the edit removes. */
  lost: number;
  /** How many of the removed nodes do not become inputs. */
  removed: number;
  /** How many are new or rewritten, where two checkpoints are compared. */
  changed: number;
  suspect: boolean;
}

export function marksOf(item: Item, states: Map<string, NodeState>, suspects: string[]): Marks {
  const having = (...wanted: NodeState[]) =>
    item.nodes.filter(({ name }) => wanted.includes(states.get(name) ?? "kept")).length;
  const [lost, changed] = [having("removed", "input"), having("added", "changed")];
  const isNew = having("added") === item.nodes.length;
  const foldState = lost ? "removed" : isNew ? "added" : changed ? "changed" : "kept";
  return {
    state: isFold(item) ? foldState : (states.get(item.id) ?? "kept"),
    lost,
    removed: having("removed"),
    changed,
    suspect: item.nodes.some(({ name }) => suspects.includes(name)),
  };
}

function badge(
  item: Item,
  { state, lost, removed, changed, suspect }: Marks,
  pinned: boolean,
): string {
  if (state === "input") return "now an input";
  if (state === "added") return "+ added";
  if (state === "changed") return isFold(item) ? `${changed} changed` : "changed";
  if (isFold(item) && lost > 0 && lost < item.nodes.length) {
    return removed ? `${removed} removed` : `${lost} cut`;
  }
  if (pinned) return isFold(item) ? "holds a pin" : "pinned";
  if (suspect) return "named in the error";
  return state === "kept" && item.nodes.some((node) => node.output) ? "output" : "";
}

interface Props {
  box: Box;
  marks: Marks;
  selected: boolean;
  pinned: boolean;
  /** `adding` is true with Shift, Ctrl or Cmd held. */
  onActivate(adding: boolean): void;
  onKeyboardFocus(): void;
}

export function NodeBox({ box: { item, x, y, width, height }, marks, ...props }: Props) {
  const [node] = item.nodes;
  const folded = isFold(item);
  const { title, detail } = label(item);
  const tag = badge(item, marks, props.pinned);
  const activate = (event: MouseEvent | KeyboardEvent) => {
    event.preventDefault();
    props.onActivate(event.shiftKey || event.ctrlKey || event.metaKey);
  };
  const tagWidth = tag.length * 5.7 + 12;
  // Placed right of the middle, to avoid the incoming edges, but before the next box.
  const tagX = Math.min(Math.max(width / 2 + 10, width - tagWidth + 8), width - tagWidth + 18);
  const round = marks.state === "input" || (!folded && isInput(node));
  const description = folded
    ? `${item.label}: click to open, Shift-click to select`
    : `${node.name} = ${node.operator}`;
  return (
    // biome-ignore lint/a11y/useSemanticElements: SVG has no button element
    <g
      class="gm-node"
      style={{ transform: `translate(${x}px,${y}px)` }}
      role="button"
      tabindex={0}
      aria-label={[description, detail, tag || marks.state].filter(Boolean).join(", ")}
      data-node={item.id}
      data-target={item.label}
      data-state={marks.state}
      data-kind={folded ? "fold" : isInput(node) ? "input" : "call"}
      data-partly={folded && marks.lost > 0 && marks.lost < item.nodes.length}
      data-suspect={marks.suspect}
      data-selected={props.selected}
      onClick={activate}
      onKeyDown={(event) => ["Enter", " "].includes(event.key) && activate(event)}
      onFocus={({ currentTarget }) =>
        currentTarget.matches(":focus-visible") && props.onKeyboardFocus()
      }
    >
      <title>{description}</title>
      {folded && <rect class="gm-box" x={3} y={3} width={width} height={height} rx={6} />}
      <rect class="gm-box" width={width} height={height} rx={round ? height / 2 : 6} />
      <text x={width / 2} y={height / 2 + 4.5}>
        <tspan class="gm-operator">{title}</tspan>
        <tspan class="gm-spec" dx={GAP}>
          {detail}
        </tspan>
      </text>
      {tag && (
        <g class="gm-node-tag" transform={`translate(${tagX},-8)`}>
          <rect width={tagWidth} height={13} rx={6.5} />
          <text x={tagWidth / 2} y={9.5}>
            {tag}
          </text>
        </g>
      )}
    </g>
  );
}
