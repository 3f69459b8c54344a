// Keeps a layout for the scene's checkpoint. An attempt only recolours it: nodes that stay put
// are what makes a removal visible.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { type Folded, fold, foldsAround } from "./fold";
import { runGraphviz } from "./graphviz";
import { type Layout, readLayout, toDot } from "./layout";
import { buildTree } from "./tree";

export interface Picture {
  /** A scene with its own layout. It lags behind while Graphviz works. */
  drawn?: { scene: Scene; layout: Layout };
  stale: boolean;
  error?: string;
  open(id: string): void;
  /** Closes the folds that the user opened, if there are any. */
  refold?(): void;
}

const MAX_REVEALED_SUSPECTS = 2;
const NONE: ReadonlySet<string> = new Set();

export function usePicture(session: Session, scene: Scene | undefined, selected: string | null) {
  const checkpoint = scene?.checkpoint;
  const [opened, setOpened] = useState(NONE);
  const tree = useMemo(() => checkpoint && buildTree(checkpoint.nodes), [checkpoint]);
  const folded = useMemo(
    () =>
      tree &&
      fold(tree, checkpoint?.failure.suspects.slice(0, MAX_REVEALED_SUSPECTS) ?? [], opened),
    [tree, opened],
  );

  useEffect(() => {
    const hiding = folded && selected ? foldsAround(folded.items, selected) : [];
    if (hiding.length) setOpened(new Set([...opened, ...hiding]));
  }, [selected]);

  // One layout at a time: a fast run skips the checkpoints that went by in the meantime.
  const [result, setResult] = useState<{ of: Folded; layout?: Layout; error?: string }>();
  const working = useRef(false);
  useEffect(() => {
    if (!folded || working.current || result?.of === folded) return;
    working.current = true;
    runGraphviz(session, toDot(folded))
      .then((json) => ({ layout: readLayout(folded, json) }))
      .catch((error: Error) => ({ error: error.message }))
      .then((outcome) => {
        working.current = false;
        if (scene && "layout" in outcome) drawn.current = { scene, layout: outcome.layout };
        setResult({ of: folded, ...outcome });
      });
  }, [folded, result]);

  const drawn = useRef<Picture["drawn"]>(undefined);
  const stale = result?.of !== folded;
  if (scene && !stale) drawn.current = result?.layout && { scene, layout: result.layout };

  return {
    drawn: drawn.current,
    stale,
    error: result?.error,
    open: (id) => setOpened(new Set([...opened, id])),
    refold: opened.size ? () => setOpened(NONE) : undefined,
  } satisfies Picture;
}
