// Computes coordinates for the items. Graphviz sees only numbered boxes, never the user's text.
import type { Folded } from "./fold";
import { BOX_HEIGHT, boxWidth } from "./label";
import type { Item } from "./tree";

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Box extends Rectangle {
  item: Item;
}

export interface Layout {
  boxes: Box[];
  edges: { tail: number; head: number; path: string }[];
  bounds: Rectangle;
}

interface GraphvizJson {
  bb: string;
  objects?: { pos: string }[];
  edges?: { tail: number; head: number; pos: string }[];
}

const POINTS_PER_INCH = 72;
const MAX_ITEMS_FOR_CAREFUL_LAYOUT = 120;
const HASTY = "nslimit=1 nslimit1=1 mclimit=0.1 splines=line";

export function toDot({ items, edges }: Folded): string {
  const haste = items.length > MAX_ITEMS_FOR_CAREFUL_LAYOUT ? HASTY : "";
  return [
    "digraph {",
    `graph [ranksep=0.28 nodesep=0.25 ${haste}]`,
    `node [shape=box fixedsize=true label="" height=${BOX_HEIGHT / POINTS_PER_INCH}]`,
    "edge [arrowsize=0.5]",
    ...items.map((item, index) => `${index} [width=${boxWidth(item) / POINTS_PER_INCH}]`),
    ...edges.map(([tail, head]) => `${tail} -> ${head}`),
    "}",
  ].join("\n");
}

export function readLayout({ items }: Folded, json: string): Layout {
  const { bb, objects = [], edges = [] }: GraphvizJson = JSON.parse(json);
  const [, , width, height] = bb.split(",").map(Number);
  // Graphviz's y points up, and SVG's down.
  const point = (text: string) => {
    const [x, y] = text.split(",").map(Number);
    return [x, height - y];
  };
  return {
    bounds: { x: 0, y: 0, width, height },
    boxes: items.map((item, index) => {
      const [x, y] = point(objects[index].pos);
      const width = boxWidth(item);
      return { item, x: x - width / 2, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT };
    }),
    edges: edges.map(({ tail, head, pos }) => {
      // The first entry is where the arrow's tip goes; the rest is a Bézier curve.
      const [, start, ...curve] = pos.split(" ");
      return { tail, head, path: `M${point(start)}C${curve.map(point).join(" ")}` };
    }),
  };
}

export function enclose(boxes: Rectangle[]): Rectangle {
  const x = Math.min(...boxes.map((box) => box.x));
  const y = Math.min(...boxes.map((box) => box.y));
  const width = Math.max(...boxes.map((box) => box.x + box.width)) - x;
  const height = Math.max(...boxes.map((box) => box.y + box.height)) - y;
  return { x, y, width, height };
}
