import { useRef } from "preact/hooks";
import { Button } from "../Button";
import { type ControlProps, isFree, isSteerable } from "../steering";
import type { Choice } from "../types";

const AUTOMATIC = "auto";

/** The strategy, the granularity and the device. None changes its width as the search goes on. */
export function Choices(props: ControlProps & { searching: boolean }) {
  const { session, send, searching } = props;
  const { snapshot } = session;
  const { phase, checkpoint, pending, strategies, devices, device, absentDevice } = snapshot;

  // Show the choice that was sent until Python confirms it, or the control would jump back.
  const sent = useRef<Choice | null>(null);
  if (!session.awaitingCommand) sent.current = null;
  const choice = sent.current ?? snapshot.choice;
  const choose = (change: Partial<Choice>) => {
    sent.current = { ...choice, ...change };
    send({ name: "choose", ...sent.current });
  };

  const choosable = isSteerable(session) && !searching;
  const followed = phase === "running" && strategies.find((s) => s.name === pending?.strategy);
  const strategy = followed || strategies.find(({ name }) => name === choice.strategy);
  const granularity = sent.current?.granularity ?? snapshot.granularity;
  const largest = Math.max(checkpoint?.largestGranularity ?? 1, granularity);
  return (
    <div class="gm-choices">
      <span class="gm-field" title={strategy?.summary ?? "Let the search pick the strategy"}>
        <select
          aria-label="Strategy"
          value={strategy?.name ?? AUTOMATIC}
          disabled={!choosable}
          onChange={({ currentTarget: { value } }) =>
            choose({ strategy: value === AUTOMATIC ? null : value })
          }
        >
          <option value={AUTOMATIC}>Automatic</option>
          {strategies.map(({ name, title, summary }) => (
            <option key={name} value={name} title={summary}>
              {title}
            </option>
          ))}
        </select>
      </span>
      <span class="gm-field" title="How many nodes to try removing at once">
        Granularity
        <input
          type="range"
          aria-label="Granularity"
          aria-valuetext={String(granularity)}
          min={0}
          max={Math.round(Math.log2(largest))}
          value={Math.round(Math.log2(granularity))}
          disabled={!choosable}
          onInput={(event) => choose({ granularity: 2 ** event.currentTarget.valueAsNumber })}
        />
        <span class="gm-granularity">
          <b>{granularity}</b>
          {choice.granularity !== null && choosable && (
            <Button
              icon="close"
              hint="Let the search pick it"
              onClick={() => choose({ granularity: null })}
            />
          )}
        </span>
      </span>
      <span class="gm-field" title="The device on which each candidate runs">
        <select
          aria-label="Device"
          value={device}
          disabled={!isFree(props)}
          onChange={(event) => send({ name: "move_to", device: event.currentTarget.value })}
        >
          {absentDevice && (
            <option value={absentDevice} disabled>
              {absentDevice} (not here)
            </option>
          )}
          {devices.map(({ name, label }) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
      </span>
    </div>
  );
}
