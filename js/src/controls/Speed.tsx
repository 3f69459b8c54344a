import { type ControlProps, isSteerable } from "../steering";

const DELAYS = [0, 0.5, 1, 3];

export function Speed({ session, send }: ControlProps) {
  const { delay } = session.snapshot;
  return (
    <label class="gm-field" title="How long a run waits between attempts">
      Speed of a run
      <select
        aria-label="Speed"
        value={delay}
        disabled={!isSteerable(session) && !session.replay}
        onChange={(event) => send({ name: "set_delay", seconds: +event.currentTarget.value })}
      >
        {[...new Set([...DELAYS, delay])].map((seconds) => (
          <option key={seconds} value={seconds}>
            {seconds ? `Wait ${seconds} s` : "Full"}
          </option>
        ))}
      </select>
    </label>
  );
}
