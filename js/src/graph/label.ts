import { count, shorten } from "../words";
import { isFold } from "./fold";
import { type Item, isInput } from "./tree";

export const BOX_HEIGHT = 28;
export const PADDING = 12;
// Labels are monospaced, at the sizes in graph.css, so that they can be measured without a DOM.
const TITLE_CHARACTER = 7.9;
const DETAIL_CHARACTER = 6.7;
export const GAP = 8;

/** The text of a box. The operator comes first, since Dynamo's names are often just `out` or `x_3`. */
export function label(item: Item): { title: string; detail: string } {
  if (isFold(item)) {
    return { title: `▸ ${shorten(item.label, 36)}`, detail: count(item.nodes.length, "node") };
  }
  const [node] = item.nodes;
  const title = isInput(node)
    ? shorten(readableName(node.name.replace(/.*\//, "")), 22)
    : shorten(isNumbered(node.name, node.operator) ? node.name : node.operator, 36);
  return { title, detail: shorten(node.spec, 28) };
}

/** `add_1` tells one `add` from the next, and is what sentences call it. */
const isNumbered = (name: string, operator: string) => name.replace(/_\d+$/, "") === operator;

/** Dynamo calls the weight of `self.fc` `l_self_modules_fc_parameters_weight_`. */
function readableName(name: string): string {
  const local = name.match(/^l_(.+)_$/i)?.[1];
  return local?.replace(/_(modules|parameters|buffers)_/g, ".").replace(/^self\./, "") ?? name;
}

export function boxWidth(item: Item): number {
  const { title, detail } = label(item);
  const detailWidth = detail ? GAP + detail.length * DETAIL_CHARACTER : 0;
  return Math.ceil(2 * PADDING + title.length * TITLE_CHARACTER + detailWidth);
}
