import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { Button } from "../Button";
import { aboutInputs, copy as copyText } from "../leaving";
import type { Session } from "../session";

interface BugReport {
  /** The status message for the latest click. */
  status: string;
  /** The report, if the browser refused to copy it. */
  refused: string;
  /** Undefined where no report can be made. */
  copy?(): void;
  dismiss(): void;
}

/** This state outlives the menu or tab that was clicked, as the report may take a while. */
export const BugReportContext = createContext<BugReport>({ status: "", refused: "", dismiss() {} });

/** Starts at once, because browsers allow clipboard writes only just after a click. */
async function copyWhenReady(text: Promise<string>) {
  try {
    const blob = text.then((ready) => new Blob([ready], { type: "text/plain" }));
    blob.catch(() => {}); // the caller gets the error from `text`
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
  } catch {
    await copyText(await text);
  }
}

export function useBugReport(session: Session): BugReport {
  const [state, setState] = useState({ status: "", refused: "" });
  const dismiss = () => setState({ status: "", refused: "" });
  const writing = useRef(false);
  useEffect(() => {
    if (!writing.current) dismiss();
  }, [session.snapshot.checkpoint?.number]);

  const copy = async () => {
    if (writing.current || !session.bugReport) return;
    writing.current = true;
    setState({ status: "Writing the report. It is copied as soon as it is ready…", refused: "" });
    const text = session.bugReport();
    const copied = copyWhenReady(text).then(
      () => true,
      () => false,
    );
    try {
      const report = await text;
      setState(
        (await copied)
          ? {
              status: `Copied. Paste it into a new issue.${aboutInputs(session, report)}`,
              refused: "",
            }
          : { status: "The report is above the graph.", refused: report },
      );
    } catch (error) {
      setState({ status: `Nothing was copied. ${(error as Error).message}`, refused: "" });
    }
    writing.current = false;
  };
  return { ...state, copy: session.bugReport && copy, dismiss };
}

export function RefusedReport() {
  const { refused, dismiss } = useContext(BugReportContext);
  if (!refused) return null;
  return (
    <div class="gm-refused">
      <p role="alert">The browser blocked the clipboard. Click the report, then copy it.</p>
      <Button icon="close" hint="Close the report" onClick={dismiss} />
      <textarea
        readOnly
        aria-label="Bug report"
        value={refused}
        onFocus={(event) => event.currentTarget.select()}
      />
    </div>
  );
}
