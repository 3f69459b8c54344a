// Shows where a wrong result or a NaN starts, and how it grows.
import { Button } from "../Button";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { isSteerable } from "../steering";
import type { NodeError } from "../types";

export type Errors = Map<string, NodeError>;

const LEVELS = [
  { from: 0, words: "as in eager" },
  { from: 1e-4, words: "over 0.01%" },
  { from: 1e-2, words: "over 1%" },
  { from: 0.3, words: "over 30%" },
];
const NOT_FINITE = /\d+ (NaN|infinite)/;

export const levelOf = (error: number) => LEVELS.findLastIndex(({ from }) => error >= from);

/** By node. A NaN is in the nodes' statistics, and a difference has to be measured. */
export function errorsOf(session: Session, { checkpoint, comparison }: Scene): Errors {
  if (comparison) return new Map();
  if (checkpoint.failure.kind === "nan") {
    const spoiled = checkpoint.nodes.filter(({ statistics }) => NOT_FINITE.test(statistics));
    const error = { error: 1, where: "", expected: "", actual: "" };
    return new Map(spoiled.map(({ name }) => [name, { name, ...error }]));
  }
  const isLocated = session.snapshot.located.includes(checkpoint.number);
  const errors = isLocated ? session.detail("errors", checkpoint.number) : undefined;
  return new Map(errors?.map((error) => [error.name, error]));
}

/** The first node that is clearly wrong. */
export function startOf(errors: Errors): string | undefined {
  const all = [...errors.values()];
  const worst = Math.max(1, ...all.map(({ error }) => levelOf(error)));
  return all.find(({ error }) => levelOf(error) >= Math.min(worst, 2))?.name;
}

export function Legend(props: { session: Session; scene: Scene; errors: Errors }) {
  const { session, scene, errors } = props;
  const { checkpoint } = scene;
  if (scene.trial || scene.comparison) return null;
  if (!errors.size) {
    const isOffered =
      checkpoint.canBeLocated && !session.snapshot.located.includes(checkpoint.number);
    return isOffered && isSteerable(session) && checkpoint.size.calls > 1 ? (
      <div class="gm-legend">
        <Button
          hint="Compare each value with eager mode. This compiles the graph once more."
          enabled={!["working", "running"].includes(session.snapshot.phase)}
          onClick={() => session.send({ name: "locate", number: checkpoint.number })}
        >
          Show where the error grows
        </Button>
      </div>
    ) : null;
  }
  const isNan = checkpoint.failure.kind === "nan";
  return (
    <section class="gm-legend" aria-label="Legend">
      {!isNan && "Difference from eager:"}
      {(isNan ? [{ from: 1, words: "holds NaN or infinity" }] : LEVELS).map(({ from, words }) => (
        <span key={words} data-level={levelOf(from)}>
          {words}
        </span>
      ))}
      {!isNan && <small>Returning every value can change what is fused.</small>}
    </section>
  );
}
