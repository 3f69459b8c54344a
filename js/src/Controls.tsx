import { useRef } from "preact/hooks";
import { Button } from "./Button";
import { ExportMenu } from "./ExportMenu";
import type { Session } from "./session";
import { TeachButton } from "./teach/TeachButton";
import type { Choice, Command } from "./types";

export interface ControlProps {
  session: Session;
  busy: boolean;
  send(command: Command): void;
}

/** Whether we may change the run. A log, or a run that another process writes, is read-only. */
export const isSteerable = ({ connection, snapshot, replay }: Session) =>
  connection !== "gone" && snapshot.hasGraph && !snapshot.watching && !replay;

/** Whether a command that changes the run would be accepted now. */
export const isFree = ({ session, busy }: ControlProps) => !busy && isSteerable(session);

/** A re-run writes nothing, so it is allowed while watching another process. */
export const canRerun = ({ session, busy }: ControlProps) =>
  !busy && session.connection !== "gone" && session.snapshot.hasGraph;

const AUTOMATIC = "auto";

export function Controls({ session, busy, send }: ControlProps) {
  const { snapshot } = session;
  const { teaching, quiz } = session.selection;
  const { phase, checkpoint, pending, strategies } = snapshot;

  // Show the choice that was sent until Python confirms it, or the control would jump back.
  const sent = useRef<Choice | null>(null);
  if (!session.awaitingCommand) sent.current = null;
  const choice = sent.current ?? snapshot.choice;
  const choose = (change: Partial<Choice>) => {
    sent.current = { ...choice, ...change };
    send({ name: "choose", ...sent.current });
  };
  if (!checkpoint) return null;

  const steerable = isSteerable(session);
  const free = isFree({ session, busy, send });
  const searching = phase === "running" || pending !== null;
  const choosable = steerable && !searching;
  const followed = phase === "running" && strategies.find((s) => s.name === pending?.strategy);
  const strategy = followed || strategies.find(({ name }) => name === choice.strategy);
  const granularity = sent.current?.granularity ?? snapshot.granularity;

  return (
    <div class="gm-controls">
      <div class="gm-buttons">
        <Button
          icon="step"
          hint="Try one smaller graph"
          enabled={free && phase !== "done"}
          onClick={() => send({ name: teaching && quiz && !snapshot.preview ? "ask" : "step" })}
        >
          Step
        </Button>
        <Button
          primary
          icon={searching ? "pause" : "run"}
          hint={searching ? "Stop, and keep the smallest graph so far" : "Keep trying until done"}
          enabled={searching ? steerable : free && phase !== "done"}
          onClick={() => send({ name: searching ? "pause" : "run" })}
        >
          {searching ? "Pause" : "Run"}
        </Button>
        <Button
          icon="undo"
          hint="Go back one checkpoint"
          enabled={free && checkpoint.canUndo}
          onClick={() => send({ name: "undo" })}
        >
          Undo
        </Button>
        <Button
          icon="preview"
          hint="Show what Step would try, without trying it"
          enabled={free && phase !== "done"}
          onClick={() => send({ name: "preview" })}
        >
          Preview
        </Button>
        <Button
          icon="success"
          hint="Keep trying until one smaller graph still fails"
          enabled={free && phase !== "done"}
          onClick={() => send({ name: "run", until_success: true })}
        >
          Next success
        </Button>
      </div>
      <label class="gm-field" title={strategy?.summary ?? "Let the search pick the strategy"}>
        Strategy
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
      </label>
      <div class="gm-field" title="How many nodes to try removing at once">
        Granularity
        <input
          type="range"
          aria-label="Granularity"
          aria-valuetext={String(granularity)}
          min={0}
          max={Math.round(Math.log2(Math.max(checkpoint.largestGranularity, granularity)))}
          value={Math.round(Math.log2(granularity))}
          disabled={!choosable}
          onInput={(event) => choose({ granularity: 2 ** event.currentTarget.valueAsNumber })}
        />
        <b class="gm-granularity">{granularity}</b>
        {choice.granularity !== null && choosable && (
          <button
            type="button"
            class="gm-link"
            title="Let the search pick the granularity"
            onClick={() => choose({ granularity: null })}
          >
            Reset
          </button>
        )}
      </div>
      <Extras session={session} />
    </div>
  );
}

/** These need no kernel, so a replay has them too. */
export function Extras({ session }: { session: Session }) {
  return (
    <div class="gm-buttons gm-extras">
      <TeachButton session={session} />
      <ExportMenu session={session} />
    </div>
  );
}
