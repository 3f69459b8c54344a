import type { Failure, NodeState } from "../types";
import { type Errors, levelOf, startOf } from "./errors";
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
  /** What the failure says of it, if that is worth a badge. */
  remark: string;
  /** How far its worst node is from eager mode, if that is known. */
  level?: number;
}

/** An error can name a call, or only come from the kernel or the lines that hold it. */
function remarkOn(item: Item, { suspects, text }: Failure): string {
  const own = item.nodes.filter(({ name }) => suspects.includes(name));
  const words = new Set(text.split("Traceback")[0].split(/\W+/));
  const isNamed = own.some(
    ({ name, operator }) =>
      words.has(name) || words.has(operator.split(".").slice(0, 2).at(-1) ?? ""),
  );
  if (isNamed) return "named in the error";
  if (!own.some(({ name }) => name === suspects[0])) return "";
  return /_inductor|kernel/.test(text) ? "in the failing kernel" : "in the traceback";
}

export function marksOf(
  item: Item,
  states: Map<string, NodeState>,
  failure: Failure,
  errors: Errors,
): Marks {
  const { suspects } = failure;
  const measured = item.nodes.flatMap(({ name }) => errors.get(name)?.error ?? []);
  const start = startOf(errors);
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
    remark: item.nodes.some(({ name }) => name === start) ? "starts here" : remarkOn(item, failure),
    level: measured.length ? levelOf(Math.max(...measured)) : undefined,
  };
}

function badge(
  item: Item,
  { state, lost, removed, changed, remark }: Marks,
  pinned: boolean,
): string {
  if (state === "input") return "now an input";
  if (state === "added") return "+ added";
  if (state === "changed") return isFold(item) ? `${changed} changed` : "changed";
  if (isFold(item) && lost > 0 && lost < item.nodes.length) {
    return removed ? `${removed} removed` : `${lost} cut`;
  }
  if (pinned) return isFold(item) ? "holds a pin" : "pinned";
  if (remark) return remark;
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
      data-level={marks.level}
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
