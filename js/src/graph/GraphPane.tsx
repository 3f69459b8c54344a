import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../Button";
import { changedNode, nodeStates, type Scene } from "../scene";
import type { Session } from "../session";
import { count } from "../words";
import { Camera } from "./camera";
import { type Errors, errorsOf, Legend, startOf } from "./errors";
import { Find } from "./Find";
import { isFold } from "./fold";
import { type Box, enclose, type Layout } from "./layout";
import { marksOf, NodeBox } from "./NodeBox";
import type { Picture } from "./picture";

// So few nodes are shown whole, even in a narrow pane.
const ALWAYS_WHOLE = 6;

interface Props {
  session: Session;
  picture: Picture;
  finished: boolean;
  selected: string[];
  pinned: string[];
  onSelect(names: string[]): void;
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

function heading(scene: Scene, finished: boolean): string {
  const { trial, attempt, checkpoint, previewing, browsing, comparison } = scene;
  const { nodes } = (trial && comparison ? comparison.before : checkpoint).size;
  if (comparison && !trial) {
    const { number, size } = comparison.before;
    const sizes = `${size.nodes.toLocaleString("en")} → ${count(nodes, "node")}`;
    return `Checkpoint ${number} → ${checkpoint.number} · ${sizes}`;
  }
  if (browsing || (!trial && !checkpoint.confirmed)) {
    return `Checkpoint ${checkpoint.number} · ${count(nodes, "node")}`;
  }
  if (!trial) return `${finished ? "Final" : "Failing"} graph · ${count(nodes, "node")}`;
  const name =
    trial === attempt ? `Attempt ${attempt.index + 1}` : previewing ? "Preview" : "Trying";
  return `${name} · ${nodes.toLocaleString("en")} → ${count(trial.size.nodes, "node")}`;
}

function Drawing(props: Props & { scene: Scene; layout: Layout }) {
  const { scene, layout, picture, selected } = props;
  const { boxes, edges, bounds } = layout;
  const states = nodeStates(scene);
  // An attempt has its own colours.
  const errors: Errors = scene.trial ? new Map() : errorsOf(props.session, scene);
  const marks = boxes.map(({ item }) => marksOf(item, states, scene.checkpoint.failure, errors));
  const [selection, pinned] = [new Set(selected), new Set(props.pinned)];
  const holding = (wanted?: string) =>
    boxes.find(({ item }) => item.nodes.some(({ name }) => name === wanted));
  const chosen = holding(selected.at(-1));
  const removed = (index: number) => ["removed", "input"].includes(marks[index].state);
  const change = picture.following ? holding(changedNode(scene)) : undefined;
  const pointedAt = holding(startOf(errors)) ?? boxes.find((_, index) => marks[index].suspect);
  const focus = change ?? pointedAt ?? boxes[0] ?? bounds;

  const svg = useRef<SVGSVGElement>(null);
  const content = useRef<SVGGElement>(null);
  const camera = useRef<Camera | undefined>(undefined);
  const justOpened = useRef<string[]>([]);
  const reframe = useRef(() => {});
  reframe.current = () => {
    const opened = boxes.filter(({ item }) => justOpened.current.includes(item.id));
    justOpened.current = [];
    if (boxes.length <= ALWAYS_WHOLE) return camera.current?.fit(bounds);
    camera.current?.frame(bounds, opened.length ? enclose(opened) : (chosen ?? focus));
  };

  useLayoutEffect(() => {
    if (!svg.current || !content.current) return;
    camera.current = new Camera(svg.current, content.current);
    const resizes = new ResizeObserver(() => reframe.current());
    resizes.observe(svg.current);
    return () => resizes.disconnect();
  }, []);
  const visit = (box?: Box) =>
    box && camera.current?.glide(() => camera.current?.bringIntoView(bounds, box));
  useLayoutEffect(() => visit(change), [change?.item.id]);
  useLayoutEffect(() => visit(chosen), [selected.at(-1)]);
  const framed = useRef(false);
  useLayoutEffect(() => {
    if (!framed.current) reframe.current();
    else camera.current?.glide(reframe.current);
    framed.current = true;
  }, [layout]);
  const fitsSeen = useRef(picture.fits);
  useLayoutEffect(() => {
    if (picture.fits !== fitsSeen.current) camera.current?.fit(bounds);
    fitsSeen.current = picture.fits;
  }, [picture.fits]);

  const activate = ({ item }: Box, adding: boolean) => {
    if (adding) {
      const names = isFold(item) ? item.nodes.map(({ name }) => name) : [item.id];
      const others = selected.filter((name) => !names.includes(name));
      props.onSelect(names.every((name) => selection.has(name)) ? others : [...others, ...names]);
    } else if (isFold(item)) {
      justOpened.current = item.children.map(({ id }) => id);
      picture.open(item.id);
    } else {
      props.onSelect([item.id]);
    }
  };

  const arrow = useId();
  const vanishes = (index: number) =>
    removed(index) &&
    (!isFold(boxes[index].item) || marks[index].lost === boxes[index].item.nodes.length);
  return (
    <>
      <div class="gm-graph-bar">
        <div class="gm-graph-heading">
          <span>{heading(scene, props.finished)}</span>
          {["removed", "added", "changed"].map((change) => {
            const amount = [...states.values()].filter((state) => state === change).length;
            return (
              amount > 0 && (
                <span key={change} data-change={change}>
                  {amount.toLocaleString("en")} {change}
                </span>
              )
            );
          })}
          {scene.comparison && !states.size && <span>the same nodes</span>}
        </div>
        <div class="gm-graph-tools">
          <Find
            nodes={scene.checkpoint.nodes}
            selected={selected.at(-1)}
            onSelect={(name) => props.onSelect([name])}
          />
          <Button
            icon="follow"
            hint="Follow each change"
            pressed={picture.following}
            onClick={() => picture.setFollowing(!picture.following)}
          />
          {picture.refold && <Button icon="fold" hint="Fold" onClick={picture.refold} />}
          <Button
            hint="Show the whole graph. Drag to pan; pinch, or click and scroll, to zoom."
            onClick={() => camera.current?.fit(bounds)}
          >
            Fit
          </Button>
        </div>
      </div>
      <svg
        ref={svg}
        class="gm-canvas"
        aria-label="Graph"
        tabindex={-1}
        onKeyDown={({ key }) => key === "Escape" && props.onSelect([])}
      >
        <marker id={arrow} viewBox="0 -3 6 6" markerWidth={5} markerHeight={5} orient="auto">
          <path d="M0-3L6 0 0 3z" />
        </marker>
        <g ref={content}>
          {edges.map(({ tail, head, path }) => (
            <path
              key={`${tail}-${head}-${path}`}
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
              selected={box.item.nodes.some(({ name }) => selection.has(name))}
              pinned={box.item.nodes.some(({ name }) => pinned.has(name))}
              onActivate={(adding) => activate(box, adding)}
              onKeyboardFocus={() => visit(box)}
            />
          ))}
        </g>
      </svg>
      <Legend session={props.session} scene={scene} errors={errors} />
    </>
  );
}
