import { classHighlighter, highlightCode } from "@lezer/highlight";
import { parser } from "@lezer/python";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

/** A line of Python in syntax colours. The parser copes with a line that is not whole. */
export function Highlighted({ python }: { python: string }) {
  const parts = useMemo(() => {
    const found: (string | JSX.Element)[] = [];
    const put = (text: string, classes: string) =>
      found.push(classes ? <span class={classes}>{text}</span> : text);
    const code = python.trimStart();
    put(python.slice(0, python.length - code.length), "");
    highlightCode(code, parser.parse(code), classHighlighter, put, () => put("\n", ""));
    return found;
  }, [python]);
  return <>{parts}</>;
}
