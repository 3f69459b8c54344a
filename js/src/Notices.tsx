import { Button } from "./Button";
import { type ControlProps, isFree } from "./steering";
import type { Snapshot } from "./types";
import { count } from "./words";

const CONNECTION = {
  live: "",
  silent: "The kernel is not answering. If a cell is running, the widget catches up when it ends.",
  gone: "The kernel is gone.",
};
const WATCHING =
  "A search elsewhere is writing this run, and you are watching it live. " +
  "You can control it once that one ends.";
const LOG =
  "A console log holds sizes and exceptions but no graphs, so there is nothing to run or shrink. " +
  "To do that, open the scripts that the same run wrote.";

/** Sentences that the user should not miss, above the graph. */
export function Notices(props: ControlProps) {
  const { connection, snapshot } = props.session;
  const { problem, notes, checkpoint, watching, hasGraph, absentDevice } = snapshot;
  const reopening = snapshot.reopen
    ? ` The run is saved. Import graphmin_widget as gw, and open it again with\n${snapshot.reopen}`
    : " Run the cell to start again.";
  const lost = CONNECTION[connection] + (connection === "gone" ? reopening : "");
  const problems = [lost, checkpoint ? problem : ""].filter(Boolean);
  return (
    <div class="gm-notices" tabIndex={problems.length || notes.length ? 0 : undefined}>
      {problems.map((text) => (
        <p key={text} class="gm-problem" role="alert">
          {text}
        </p>
      ))}
      {watching && <p class="gm-advice">{WATCHING}</p>}
      {!hasGraph && <p class="gm-advice">{LOG}</p>}
      {absentDevice && !watching && <DeviceOffer {...props} />}
      {notes.length > 0 && <Notes notes={notes} />}
    </div>
  );
}

function DeviceOffer(props: ControlProps) {
  const { absentDevice, devices } = props.session.snapshot;
  return (
    <p class="gm-advice gm-offer">
      This graph was recorded on {absentDevice}, which this machine does not have.
      {devices.map(({ name, label }) => (
        <Button
          key={name}
          hint={`Run the graph on ${label} from now on`}
          enabled={isFree(props)}
          onClick={() => props.send({ name: "move_to", device: name })}
        >
          Move to {name}
        </Button>
      ))}
    </p>
  );
}

/** Several notes collapse to one line. The newest comes first, as the line is truncated. */
function Notes({ notes }: { notes: string[] }) {
  if (notes.length === 1) return <p>{notes[0]}</p>;
  return (
    <details class="gm-notes">
      <summary>
        <b>{count(notes.length, "note")}</b> <span>{notes.toReversed().join(" ")}</span>
      </summary>
      <ul>
        {notes.map((text) => (
          <li key={text}>{text}</li>
        ))}
      </ul>
    </details>
  );
}

/** Shown in place of the graph until there is one. */
export function Splash({ snapshot: { phase, activity, problem } }: { snapshot: Snapshot }) {
  if (phase === "passes" || phase === "failed") {
    return (
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
      <div class="gm-splash" role="alert" tabIndex={0}>
        <strong>{phase === "passes" ? "There is nothing to shrink" : "Could not start"}</strong>
        <p>{problem}</p>
      </div>
    );
  }
  return (
    <div class="gm-splash">
      <span class="gm-spinner" />
      <strong>{activity || "Getting ready"}…</strong>
      <p>The model runs once to confirm the failure. You can keep using the notebook.</p>
    </div>
  );
}
