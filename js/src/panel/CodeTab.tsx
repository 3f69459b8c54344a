import { useLayoutEffect, useRef } from "preact/hooks";
import { nodeStates, type Scene } from "../scene";

interface Props {
  scene: Scene;
  node: string | null;
  onNode(name: string): void;
}

const SIGNS = { kept: "", removed: "−", input: "→" };

export function CodeTab({ scene, node, onNode }: Props) {
  const states = nodeStates(scene);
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
  }, [node]);

  return (
    <section class="gm-listing gm-code" aria-label="Code" ref={listing}>
      {scene.checkpoint.code.map(({ text, node: name }, at) => {
        if (name === null) {
          return (
            <div key={at} class="gm-line">
              {text}
            </div>
          );
        }
        const state = states.get(name) ?? "kept";
        return (
          <button
            key={at}
            type="button"
            class="gm-line"
            tabIndex={-1}
            data-change={state}
            data-sign={SIGNS[state]}
            aria-current={name === node}
            onClick={() => onNode(name)}
          >
            {text}
          </button>
        );
      })}
    </section>
  );
}
