// Keeps one layout per checkpoint. An attempt only recolours it, unless a fold hides
// the change, because a removal is easier to see when the other nodes do not move.
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { changedNode, type Scene } from "../scene";
import type { Session } from "../session";
import { errorsOf, startOf } from "./errors";
import { type Folded, fold, foldsAround } from "./fold";
import { runGraphviz, startGraphviz } from "./graphviz";
import { type Layout, readLayout, toDot } from "./layout";
import { buildTree } from "./tree";

export interface Picture {
  /** A scene with its own layout. It lags behind while Graphviz works. */
  drawn?: { scene: Scene; layout: Layout };
  stale: boolean;
  error?: string;
  /** Whether to open folds and move the camera to show each change. */
  following: boolean;
  setFollowing(following: boolean): void;
  /** Is incremented when Python asks for the whole graph to be shown. */
  fits: number;
  open(id: string): void;
  /** Closes the folds that the user opened, if there are any. */
  refold?(): void;
}

const MAX_REVEALED_SUSPECTS = 2;

export function usePicture(session: Session, scene: Scene | undefined, selected: string[]) {
  const checkpoint = scene?.checkpoint;
  const { follow: following, opened: ids, fits } = session.selection;
  const opened = useMemo(() => new Set(ids), [ids.join()]);
  const open = (...more: string[]) => session.select({ opened: [...new Set([...ids, ...more])] });
  const tree = useMemo(() => checkpoint && buildTree(checkpoint.nodes), [checkpoint]);
  const change = following && scene ? changedNode(scene) : undefined;
  const start = scene && startOf(errorsOf(session, scene));
  const wanted = useMemo(() => {
    const suspects = checkpoint?.failure.suspects.slice(0, MAX_REVEALED_SUSPECTS) ?? [];
    const revealed = [...suspects, start, change].filter((name) => name !== undefined);
    return tree && fold(tree, revealed, opened);
  }, [tree, opened, change, start]);
  const folded = useMemo(() => wanted, [tree, wanted?.items.map(({ id }) => id).join()]);

  // Start Graphviz while Python is still capturing. If this fails, the first layout reports it.
  useEffect(() => void startGraphviz(session).catch(() => {}), []);

  // A selection of several nodes comes from clicking a fold, which should stay closed.
  const only = selected.length === 1 ? selected[0] : null;
  useEffect(() => {
    const hiding = folded && only ? foldsAround(folded.items, only) : [];
    if (hiding.length) open(...hiding);
  }, [only]);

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
    following,
    setFollowing: (follow) => session.select({ follow }),
    fits,
    error: result?.error,
    open,
    refold: opened.size ? () => session.select({ opened: [] }) : undefined,
  } satisfies Picture;
}
