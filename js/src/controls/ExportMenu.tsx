import { useContext, useRef } from "preact/hooks";
import { BugReportContext } from "../explain/bug-report";
import { standaloneSvg } from "../graph/standalone";
import { copyScript, download, downloadScript } from "../leaving";
import type { Session } from "../session";
import { useOutcome } from "../useOutcome";
import { count } from "../words";
import { Menu } from "./Menu";

export function ExportMenu({ session }: { session: Session }) {
  return (
    <Menu
      icon="export"
      label="Export"
      hint="Get a script that reproduces the failure"
      enabled={session.connection !== "gone"}
    >
      {() => <Entries session={session} />}
    </Menu>
  );
}

function Entries({ session }: { session: Session }) {
  const status = useRef<HTMLElement>(null);
  const { outcome, reporting } = useOutcome();
  const report = useContext(BugReportContext);
  const { hasGraph, noun: subject, part: unit, best } = session.snapshot;

  const savePage = (values: boolean) => async () => {
    download("replay.html", "text/html", (await session.page?.(values)) ?? "");
    return `Downloaded, ${values ? "with" : "without"} tensor values.`;
  };
  const savePicture = async () => {
    const widget = status.current?.closest(".graphmin");
    const canvas = widget?.querySelector<SVGSVGElement>(".gm-canvas");
    if (canvas) download("graph.svg", "image/svg+xml", standaloneSvg(canvas));
    return canvas ? "Saved." : "There is no picture yet.";
  };
  const copyReport = async () => {
    report.copy?.();
    return "";
  };
  const entries = {
    "Download repro.py": hasGraph && (() => downloadScript(session)),
    "Copy the script": hasGraph && (() => copyScript(session)),
    "Copy a bug report": hasGraph && report.copy && copyReport,
    "Save the picture as SVG": hasGraph && subject === "graph" && savePicture,
    "Download a replay as HTML": session.page && savePage(false),
    "The same, with tensor values": session.page && savePage(true),
  };
  return (
    <>
      {Object.entries(entries).map(
        ([label, action]) =>
          action && (
            <button key={label} type="button" onClick={reporting(action)}>
              {label}
            </button>
          ),
      )}
      <small role="status" ref={status}>
        {outcome ||
          report.status ||
          `The smallest failing ${subject} so far has ${count(best?.size.nodes ?? 0, unit)}.`}
      </small>
    </>
  );
}
