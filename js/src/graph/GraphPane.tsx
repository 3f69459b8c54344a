import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../Button";
import { nodeStates, type Scene } from "../scene";
import { count } from "../words";
import { Camera } from "./camera";
import { Find } from "./Find";
import { isFold } from "./fold";
import { enclose, type Layout } from "./layout";
import { marksOf, NodeBox } from "./NodeBox";
import type { Picture } from "./picture";

interface Props {
  picture: Picture;
  finished: boolean;
  selected: string | null;
  onSelect(name: string): void;
}

export function GraphPane(props: Props) {
  const { drawn, error } = props.picture;
  return (
    <div class="gm-graph">
      {drawn ? (
        <Drawing {...props} {...drawn} />
      ) : (
        <p class="gm-empty">
          {error ? `Could not draw the graph: ${error}` : "Drawing the graph…"}
        </p>
      )}
    </div>
  );
}

function heading({ trial, attempt, checkpoint }: Scene, finished: boolean): string {
  const { nodes } = checkpoint.size;
  if (!trial) return `${finished ? "Final" : "Failing"} graph · ${count(nodes, "node")}`;
  const name = trial === attempt ? `Attempt ${attempt.index + 1}` : "Trying";
  return `${name} · ${nodes.toLocaleString("en")} → ${count(trial.size.nodes, "node")}`;
}

function Drawing(props: Props & { scene: Scene; layout: Layout }) {
  const { scene, layout, picture, selected } = props;
  const { boxes, edges, bounds } = layout;
  const states = nodeStates(scene);
  const marks = boxes.map(({ item }) => marksOf(item, states, scene.checkpoint.failure.suspects));
  const chosen = boxes.find(({ item }) => item.nodes.some(({ name }) => name === selected));

  // The edge of a cut says more than its middle: look where removed meets kept.
  const removed = (index: number) => marks[index].state !== "kept";
  const cut = edges.filter(({ tail, head }) => removed(tail) !== removed(head)).at(-1);
  const change = cut ? boxes[cut.head] : boxes.find((_, index) => removed(index));
  const focus = change ?? boxes.find((_, index) => marks[index].suspect) ?? boxes[0] ?? bounds;

  const svg = useRef<SVGSVGElement>(null);
  const content = useRef<SVGGElement>(null);
  const camera = useRef<Camera | undefined>(undefined);
  const justOpened = useRef<string[]>([]);
  const reframe = useRef(() => {});
  reframe.current = () => {
    const opened = boxes.filter(({ item }) => justOpened.current.includes(item.id));
    justOpened.current = [];
    camera.current?.frame(bounds, opened.length ? enclose(opened) : (chosen ?? focus));
  };

  useLayoutEffect(() => {
    if (!svg.current || !content.current) return;
    camera.current = new Camera(svg.current, content.current);
    const resizes = new ResizeObserver(() => reframe.current());
    resizes.observe(svg.current);
    return () => resizes.disconnect();
  }, []);
  useLayoutEffect(() => change && camera.current?.bringIntoView(bounds, change), [change?.item.id]);
  useLayoutEffect(() => chosen && camera.current?.bringIntoView(bounds, chosen), [selected]);
  useLayoutEffect(() => reframe.current(), [layout]);

  const gone = [...states.values()].filter((state) => state === "removed").length;
  const arrow = useId();
  const vanishes = (index: number) =>
    removed(index) &&
    (!isFold(boxes[index].item) || marks[index].lost === boxes[index].item.nodes.length);
  return (
    <>
      <svg ref={svg} class="gm-canvas" aria-label="Graph" tabindex={-1}>
        <marker id={arrow} viewBox="0 -3 6 6" markerWidth={5} markerHeight={5} orient="auto">
          <path d="M0-3L6 0 0 3z" />
        </marker>
        <g ref={content}>
          {edges.map(({ tail, head, path }) => (
            <path
              key={`${tail}-${head}`}
              class="gm-edge"
              d={path}
              marker-end={`url(#${arrow})`}
              data-cut={vanishes(head)}
            />
          ))}
          {boxes.map((box, index) => (
            <NodeBox
              key={box.item.id}
              box={box}
              marks={marks[index]}
              selected={box === chosen}
              onActivate={() => {
                if (!isFold(box.item)) return props.onSelect(box.item.id);
                justOpened.current = box.item.children.map(({ id }) => id);
                picture.open(box.item.id);
              }}
            />
          ))}
        </g>
      </svg>
      <div class="gm-graph-heading">
        <span>{heading(scene, props.finished)}</span>
        {gone > 0 && <span data-change="removed">{gone.toLocaleString("en")} removed</span>}
      </div>
      <div class="gm-graph-tools">
        <Find nodes={scene.checkpoint.nodes} selected={selected} onSelect={props.onSelect} />
        {picture.refold && (
          <Button icon="fold" hint="Close the folds that you opened" onClick={picture.refold}>
            Fold
          </Button>
        )}
        <Button
          icon="fit"
          hint="Show the whole graph. Drag to pan; pinch, or click and scroll, to zoom."
          onClick={() => camera.current?.fit(bounds)}
        >
          Fit
        </Button>
      </div>
    </>
  );
}
