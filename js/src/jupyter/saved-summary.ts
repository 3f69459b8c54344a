// Jupyter forgets its display ids when the page is reloaded, and then ignores updates to the
// summary's output. Without this, the notebook would be saved with the summary from before.
import { type Managed, outputsOf } from "./late-start";

export function keepSummaryCurrent(model: Managed, name: string, data: Record<string, string>) {
  if (!data["text/html"]) return;
  for (const { output, replace } of outputsOf(model)) {
    const html = String(output.data["text/html"] ?? "");
    if (html.includes(name) && html !== data["text/html"]) replace({ ...output.toJSON(), data });
  }
}
