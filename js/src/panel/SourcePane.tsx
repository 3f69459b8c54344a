import { useLayoutEffect, useRef } from "preact/hooks";
import { Highlighted } from "../Highlighted";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { diffSource } from "./code-diff";
import { SIGNS, sceneLines } from "./scene-lines";

/** Takes the graph's place when the Python itself is being shrunk. */
export function SourcePane({ session, scene }: { session: Session; scene: Scene }) {
  const { lines, after } = sceneLines(session, scene, diffSource);
  const { nodes: selected } = session.selection;
  const { pinned } = session.snapshot;

  const pane = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // scrollIntoView would scroll the notebook as well.
    const first = pane.current?.querySelector<HTMLElement>("button:not([data-state=kept])");
    if (first && pane.current) pane.current.scrollTop = first.offsetTop - 60;
  }, [scene.trial, after]);

  const select = (node: string, adds: boolean) => {
    const others = adds ? selected.filter((name) => name !== node) : [];
    session.select({ nodes: adds && selected.includes(node) ? others : [...others, node] });
  };
  let number = 0;
  return (
    <section class="gm-source-pane gm-listing gm-code gm-numbered" aria-label="Source" ref={pane}>
      {lines.map(({ text, node, change }, at) => {
        const isNamed = node !== null && node === scene.checkpoint.failure.suspects[0];
        const marks = {
          class: "gm-line",
          "data-change": change,
          "data-sign": SIGNS[change] || (isNamed ? "▶" : ""),
          "data-number": change === "added" ? undefined : ++number,
          "data-suspect": isNamed,
          title: isNamed ? "The error names this line" : undefined,
        };
        return node === null ? (
          <div key={at} {...marks}>
            <Highlighted python={text} />
          </div>
        ) : (
          <button
            key={at}
            {...marks}
            type="button"
            data-node={node}
            data-state={change}
            aria-current={selected.includes(node)}
            onClick={(event) => select(node, event.shiftKey)}
          >
            <Highlighted python={text} />
            {pinned.includes(node) && <small> pinned</small>}
          </button>
        );
      })}
    </section>
  );
}
