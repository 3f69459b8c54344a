import { Button } from "../Button";
import { browsed } from "../scene";
import { type ControlProps, isFree } from "../steering";
import type { Selection } from "../types";
import { count } from "../words";
import { Cards, origin } from "./Cards";
import { Reruns } from "./Reruns";

/** Steps through the checkpoints, compares two, re-runs them, and continues from one. */
export function Checkpoints(props: ControlProps) {
  const { session, send } = props;
  const { snapshot, selection } = session;
  const rows = snapshot.checkpoints;
  const current = snapshot.checkpoint?.number ?? 0;
  const { number: shown, compared } = browsed(session) ?? { number: current, compared: null };
  const show = (checkpoint: number) => session.select({ checkpoint, attempt: null });
  const compare = (compareTo: Selection["compareTo"]) =>
    session.select({ checkpoint: shown, attempt: null, compareTo });

  return (
    <section class="gm-checkpoints" aria-label="Checkpoints">
      <Cards
        {...{ snapshot, shown, compared }}
        onShow={show}
        onCompare={(number) => compare(number === shown ? null : number)}
      />
      <div class="gm-checkpoint-tools">
        <div class="gm-buttons">
          <Button
            icon="earlier"
            hint="Earlier checkpoint"
            enabled={shown > 0}
            onClick={() => show(shown - 1)}
          />
          <Button
            icon="later"
            hint="Later checkpoint"
            enabled={shown < rows.length - 1}
            onClick={() => show(shown + 1)}
          />
        </div>
        <label class="gm-field" title="Show what differs in the graph, the code and the exception">
          Compare to
          <select
            aria-label="Compare to"
            value={selection.compareTo ?? ""}
            onChange={({ currentTarget: { value } }) =>
              compare(value === "previous" ? value : value ? Number(value) : null)
            }
          >
            <option value="">nothing</option>
            <option value="previous">the one before</option>
            {rows.map(({ nodes }, number) => (
              <option key={number} value={number}>
                {[`${number}`, count(nodes, snapshot.part), origin(snapshot, number)]
                  .filter(Boolean)
                  .join(" · ")}
              </option>
            ))}
          </select>
        </label>
        {snapshot.hasGraph && !session.replay && (
          <>
            <Reruns {...props} shown={shown} />
            <Button
              icon="branch"
              hint="Make this the graph that Step and Run shrink. The history keeps everything."
              enabled={isFree(props) && shown !== current}
              onClick={() => send({ name: "continue_from", number: shown })}
            >
              Continue from here
            </Button>
          </>
        )}
      </div>
    </section>
  );
}
