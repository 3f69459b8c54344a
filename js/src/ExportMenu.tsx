import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { Button } from "./Button";
import { BugReportContext } from "./explain/bug-report";
import { standaloneSvg } from "./graph/standalone";
import type { Session } from "./session";

const NEEDS_VALUES =
  "It reads exact values from a file beside it. To get both, call " +
  "widget.minimizer.result.write_repro().";

function download(name: string, type: string, text: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function ExportMenu({ session }: { session: Session }) {
  const root = useRef<HTMLDivElement>(null);
  const [open, setOpen] = useState(false);
  const [outcome, setOutcome] = useState("");
  const report = useContext(BugReportContext);

  useEffect(() => {
    if (!open) return;
    const dismiss = (event: Event) => {
      const outside = !root.current?.contains(event.target as Node);
      if (outside || (event as KeyboardEvent).key === "Escape") setOpen(false);
    };
    const listening = new AbortController();
    for (const type of ["pointerdown", "keydown"]) {
      document.addEventListener(type, dismiss, { capture: true, signal: listening.signal });
    }
    return () => listening.abort();
  }, [open]);

  const deliver = (use: (text: string) => unknown, success: string) => async () => {
    try {
      setOutcome("Writing the script…");
      const script = await session.script();
      await use(script);
      setOutcome(script.includes("_inputs.pt") ? `${success} ${NEEDS_VALUES}` : success);
    } catch (error) {
      setOutcome(`That did not work: ${(error as Error).message}`);
    }
  };

  const savePage = (values: boolean) => async () => {
    try {
      setOutcome("Writing the replay…");
      download("replay.html", "text/html", (await session.page?.(values)) ?? "");
      setOutcome(`Downloaded, ${values ? "with" : "without"} tensor values.`);
    } catch (error) {
      setOutcome(`That did not work: ${(error as Error).message}`);
    }
  };

  const savePicture = () => {
    const canvas = root.current?.closest(".graphmin")?.querySelector<SVGSVGElement>(".gm-canvas");
    if (canvas) download("graph.svg", "image/svg+xml", standaloneSvg(canvas));
    setOutcome(canvas ? "Saved." : "There is no picture yet.");
  };

  return (
    <div class="gm-export" ref={root}>
      <Button
        icon="export"
        hint="Get a script that reproduces the failure"
        enabled={session.connection !== "gone"}
        expanded={open}
        onClick={() => {
          setOpen(!open);
          setOutcome("");
        }}
      >
        Export
      </Button>
      {open && (
        <div class="gm-menu">
          {session.snapshot.hasGraph && (
            <>
              <button
                type="button"
                onClick={deliver(
                  (text) => download("repro.py", "text/x-python", text),
                  "Downloaded.",
                )}
              >
                Download repro.py
              </button>
              <button
                type="button"
                onClick={deliver((text) => navigator.clipboard.writeText(text), "Copied.")}
              >
                Copy the script
              </button>
              {report.copy && (
                <button
                  type="button"
                  onClick={() => {
                    setOutcome("");
                    report.copy?.();
                  }}
                >
                  Copy a bug report
                </button>
              )}
              <button type="button" onClick={savePicture}>
                Save the picture as SVG
              </button>
            </>
          )}
          {session.page && (
            <>
              <button type="button" onClick={savePage(false)}>
                Download a replay as HTML
              </button>
              <button type="button" onClick={savePage(true)}>
                The same, with tensor values
              </button>
            </>
          )}
          <small role="status">
            {outcome || report.status || "The smallest failing graph so far."}
          </small>
        </div>
      )}
    </div>
  );
}
