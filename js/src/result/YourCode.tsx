import { shortLabel } from "../checkpoints/Cards";
import type { Session } from "../session";
import type { Best } from "../types";

export function YourCode({ session, best }: { session: Session; best: Best }) {
  if (!best.lines.length) return null;
  return (
    <section>
      <strong>Your code</strong>
      {best.lines.map(({ place, code, nodes }) => (
        <button
          key={place + code}
          type="button"
          class="gm-source"
          title={place}
          aria-current={nodes.some((node) => session.selection.nodes.includes(node))}
          onClick={() => session.select({ nodes })}
        >
          <small>{shortLabel(place)}</small>
          <code>{code}</code>
        </button>
      ))}
    </section>
  );
}
