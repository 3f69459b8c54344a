import { Button } from "../Button";
import { outermost, type Scene } from "../scene";
import { type ControlProps, isFree, isSteerable } from "../steering";

/** What can be done with the selected nodes. */
export function SelectionBar(props: ControlProps & { scene: Scene }) {
  const { session, scene, send } = props;
  const names = [...new Set(session.selection.nodes.map(outermost))];
  if (!names.length || session.replay) return null;

  // An attempt is drawn over the graph that it edited, which may have nodes that have since gone.
  const { checkpoint: current, pinned } = session.snapshot;
  const now = (current && session.detail("checkpoint", current.number)) ?? scene.checkpoint;
  const present = new Set(now.nodes.map(({ name }) => name));
  const left = names.filter((name) => present.has(name));
  const allPinned = left.length > 0 && left.every((name) => pinned.includes(name));
  const enabled = isFree(props) && left.length > 0;
  return (
    <div class="gm-selection">
      <small>{left.length ? `${left.length} selected` : "Already removed"}</small>
      <Button
        hint="Try the graph without the selected nodes"
        enabled={enabled}
        onClick={() => send({ name: "try_removing", names: left })}
      >
        Remove
      </Button>
      <Button
        hint="Try a graph of the selected nodes alone"
        enabled={enabled}
        onClick={() => send({ name: "try_keeping", names: left })}
      >
        Keep only
      </Button>
      <Button
        hint="The search never removes a pinned node"
        enabled={isSteerable(session) && left.length > 0}
        onClick={() => send({ name: allPinned ? "unpin" : "pin", names: left })}
      >
        {allPinned ? "Unpin" : "Pin"}
      </Button>
      <Button hint="Select nothing" onClick={() => session.select({ nodes: [] })}>
        Clear
      </Button>
    </div>
  );
}
