import { Button } from "../Button";
import { type ControlProps, isFree } from "../steering";
import { count } from "../words";

/** Lists the other failures that the search found. */
export function OthersTab(props: ControlProps & { onShow(index: number): void }) {
  const { others } = props.session.snapshot;
  if (!others.length) return <p class="gm-empty">No attempt has failed in another way.</p>;
  return (
    <>
      {others.map(({ title, count: times, index }) => (
        <div key={index} class="gm-other">
          <span>
            {title}
            <small>seen {count(times, "time")}</small>
          </span>
          <Button
            hint="Show the smallest attempt that failed this way"
            onClick={() => props.onShow(index)}
          >
            Show
          </Button>
          {!props.session.replay && (
            <Button
              hint="Shrink for this failure instead"
              enabled={isFree(props)}
              onClick={() => props.send({ name: "chase", index })}
            >
              Chase
            </Button>
          )}
        </div>
      ))}
    </>
  );
}
