import { useEffect, useRef, useState } from "preact/hooks";
import { Button } from "./Button";
import type { Session } from "./session";

function download(text: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/x-python" }));
  link.download = "repro.py";
  link.click();
  URL.revokeObjectURL(link.href);
}

export function ExportMenu({ session }: { session: Session }) {
  const root = useRef<HTMLDivElement>(null);
  const [open, setOpen] = useState(false);
  const [outcome, setOutcome] = useState("");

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
      await use(await session.script());
      setOutcome(success);
    } catch (error) {
      setOutcome(`That did not work: ${(error as Error).message}`);
    }
  };

  return (
    <div class="gm-export" ref={root}>
      <Button
        icon="export"
        hint="Take away a script that reproduces the failure"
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
          <button type="button" onClick={deliver(download, "Downloaded.")}>
            Download repro.py
          </button>
          <button
            type="button"
            onClick={deliver((text) => navigator.clipboard.writeText(text), "Copied.")}
          >
            Copy the script
          </button>
          <small role="status">{outcome || "The smallest failing graph so far."}</small>
        </div>
      )}
    </div>
  );
}
