import { useLayoutEffect, useRef } from "preact/hooks";
import { outermost, type Scene } from "../scene";
import type { Session } from "../session";
import { shorten } from "../words";
import { diffCode } from "./code-diff";
import { SIGNS, sceneLines } from "./scene-lines";

// The signature of a real model has hundreds of parameters.
const MAX_SIGNATURE = 240;

export function CodeTab({ session, scene }: { session: Session; scene: Scene }) {
  const { lines } = sceneLines(session, scene, diffCode);
  const selected = new Set(session.selection.nodes.map(outermost));
  const listing = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // scrollIntoView would scroll the notebook as well.
    const line = listing.current?.querySelector<HTMLElement>("[aria-current=true]");
    const pane = listing.current?.parentElement;
    if (!line || !pane) return;
    const top = line.offsetTop - pane.scrollTop;
    if (top < 0 || top > pane.clientHeight - line.offsetHeight) {
      pane.scrollTop = line.offsetTop - pane.clientHeight / 2;
    }
  }, [session.selection.nodes.at(-1)]);

  return (
    <section class="gm-listing gm-code" aria-label="Code" ref={listing}>
      {lines.map(({ text, node, change }, at) => {
        const marks = { class: "gm-line", "data-change": change, "data-sign": SIGNS[change] };
        return node === null ? (
          <div key={at} {...marks}>
            {shorten(text, MAX_SIGNATURE)}
          </div>
        ) : (
          <button
            key={at}
            {...marks}
            type="button"
            tabIndex={-1}
            aria-current={selected.has(node)}
            onClick={() => session.select({ nodes: [node] })}
          >
            {text}
          </button>
        );
      })}
    </section>
  );
}
