import { useContext, useEffect, useState } from "preact/hooks";
import { Button } from "../Button";
import { DiffView } from "../exception/DiffView";
import { BugReportContext } from "../explain/bug-report";
import { copyScript, downloadScript } from "../leaving";
import type { Session } from "../session";
import { type ControlProps, isSteerable } from "../steering";
import type { Best } from "../types";
import { useOutcome } from "../useOutcome";
import { extent } from "../words";
import { Cause } from "./Cause";
import { YourCode } from "./YourCode";

// The script of a graph that has not been shrunk can be megabytes long.
const MOST_NODES_TO_SHOW = 200;

export function ResultTab(props: ControlProps) {
  const { session } = props;
  const { best, original, phase } = session.snapshot;
  if (!best || !original) return null;
  const [before, after] = [original, best].map(({ number }) =>
    session.detail("checkpoint", number),
  );
  return (
    <div class="gm-result">
      {phase !== "done" && (
        <small>
          The search has not finished. This is the smallest failing case so far, with{" "}
          {extent(best.size, session.snapshot.part)}.
        </small>
      )}
      <YourCode session={session} best={best} />
      <Cause {...props} />
      <Script session={session} best={best} />
      {before && after?.confirmed && (
        <section>
          <strong>How it fails</strong>
          {before.failure.text !== after.failure.text && (
            <small>− is the original failure, and + is this graph's.</small>
          )}
          <DiffView before={before.failure.text} after={after.failure.text} />
        </section>
      )}
    </div>
  );
}

function Script({ session, best }: { session: Session; best: Best }) {
  const { outcome, reporting } = useOutcome();
  const report = useContext(BugReportContext);
  const [script, setScript] = useState("");
  const [live, done] = [session.connection !== "gone", session.snapshot.phase === "done"];
  useEffect(() => {
    if (!live) return;
    if (!done && best.size.nodes > MOST_NODES_TO_SHOW) return setScript("");
    let wanted = true;
    session
      .script()
      .catch((error: Error) => `# The script could not be written: ${error.message}`)
      .then((text) => wanted && setScript(text));
    return () => {
      wanted = false;
    };
  }, [best.number, done, live]);

  return (
    <section>
      <div class="gm-result-heading">
        <strong>Script</strong>
        <Button
          hint="Copy the script"
          enabled={live}
          onClick={reporting(() => copyScript(session))}
        >
          Copy
        </Button>
        <Button
          hint="Download the script, with any file that it reads"
          enabled={live}
          onClick={reporting(() => downloadScript(session))}
        >
          Download
        </Button>
        {report.copy && (
          <Button
            hint="Copy the script, the error, the cause and the versions, for PyTorch's issue form"
            enabled={isSteerable(session)}
            onClick={reporting(async () => report.copy?.() ?? "")}
          >
            Bug report
          </Button>
        )}
      </div>
      <small role="status">{outcome || report.status}</small>
      {script && <pre class="gm-snippet">{script.trimEnd()}</pre>}
    </section>
  );
}
