import { Button } from "../Button";
import { ExportMenu } from "../controls/ExportMenu";
import { Speed } from "../controls/Speed";
import type { Replay } from "../session";
import type { ControlProps } from "../steering";
import { count } from "../words";

/** Replaces the search controls in an exported page. */
export function ReplayControls({ replay, ...controls }: ControlProps & { replay: Replay }) {
  const { session } = controls;
  const { position, attempts, playing } = replay;
  const end = attempts + 1;
  const move = (to: number) => ({
    enabled: to !== position && to >= 0 && to <= end,
    onClick: () => replay.goTo(to),
  });
  const total = count(attempts, "attempt");
  const place =
    position === 0
      ? `The start, before ${total}`
      : position === end
        ? `The end, after ${total}`
        : `Attempt ${position} of ${attempts}`;
  return (
    <div class="gm-controls">
      <div class="gm-buttons">
        <Button icon="start" hint="To the start" {...move(0)} />
        <Button icon="earlier" hint="Step back" {...move(position - 1)} />
        <Button
          primary
          icon={playing ? "pause" : "run"}
          hint={playing ? "Stay on this attempt" : "Show the attempts one after another"}
          onClick={() => (playing ? replay.pause() : replay.play())}
        >
          {playing ? "Pause" : "Play"}
        </Button>
        <Button icon="later" hint="Step forward" {...move(position + 1)} />
        <Button icon="step" hint="To the end" {...move(end)} />
      </div>
      <span class="gm-figures">{place}</span>
      <div class="gm-buttons gm-extras">
        <Speed {...controls} />
        {session.snapshot.hasGraph && <ExportMenu session={session} />}
      </div>
    </div>
  );
}
