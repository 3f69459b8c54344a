import type { ComponentChildren } from "preact";
import { useEffect, useReducer, useState } from "preact/hooks";
import { Controls } from "./Controls";
import { Checkpoints } from "./checkpoints/Checkpoints";
import { DeviceOutcomes } from "./DeviceOutcomes";
import { BugReportContext, RefusedReport, useBugReport } from "./explain/bug-report";
import { GraphPane } from "./graph/GraphPane";
import { usePicture } from "./graph/picture";
import { Header } from "./Header";
import { History } from "./history/History";
import { Notices, Splash } from "./Notices";
import { Panel, type Tab } from "./panel/Panel";
import { ReplayControls } from "./replay/ReplayControls";
import { SelectionBar } from "./SelectionBar";
import { useScene } from "./scene";
import type { Session } from "./session";
import { Teacher } from "./teach/Teacher";
import type { Command } from "./types";

interface Props {
  session: Session;
  /** Rendered while the run can be shown. */
  children?: ComponentChildren;
}

const LEAVE_THE_VIEW: Command["name"][] = [
  "choose",
  "pause",
  "rerun",
  "pin",
  "unpin",
  "set_delay",
  "explain",
];

export function App({ session, children }: Props) {
  const [, refresh] = useReducer<number, void>((renders) => renders + 1, 0);
  useEffect(() => {
    refresh();
    return session.subscribe(() => refresh());
  }, [session]);

  const { nodes, showCheckpoints, showDevices, teaching } = session.selection;
  const { phase, hasGraph } = session.snapshot;
  const [tab, setTab] = useState<Tab>("Exception");
  const { scene, loading } = useScene(session);
  const picture = usePicture(session, hasGraph ? scene : undefined, nodes);

  const busy = session.awaitingCommand || ["starting", "working", "running"].includes(phase);
  const status = busy || loading || picture.stale ? "busy" : phase === "done" ? "done" : "idle";

  const send = (command: Command) => {
    if (!LEAVE_THE_VIEW.includes(command.name)) {
      session.select({ attempt: null, checkpoint: null, compareTo: null, nodes: [] });
      if (tab !== "Code") setTab("Exception");
    }
    session.send(command);
  };

  const bugReport = useBugReport(session);
  const controls = { session, busy, send };

  return (
    <div class="graphmin" data-status={status}>
      {session.connection !== "gone" && (scene || !session.snapshot.checkpoint) && children}
      <BugReportContext.Provider value={bugReport}>
        <Header {...controls} />
        {session.replay ? (
          <ReplayControls session={session} replay={session.replay} />
        ) : (
          <Controls {...controls} />
        )}
        <Notices {...controls} />
        <RefusedReport />
        {scene ? (
          <>
            {showDevices && <DeviceOutcomes {...controls} />}
            {showCheckpoints && <Checkpoints {...controls} />}
            {teaching && hasGraph && <Teacher {...controls} scene={scene} />}
            <div class="gm-body" data-graph={hasGraph}>
              {hasGraph && (
                <GraphPane
                  picture={picture}
                  finished={phase === "done"}
                  selected={nodes}
                  pinned={session.snapshot.pinned}
                  onSelect={(names) => {
                    session.select({ nodes: names });
                    if (tab !== "Code") setTab(names.length ? "Node" : "Exception");
                  }}
                >
                  <SelectionBar {...controls} scene={scene} />
                </GraphPane>
              )}
              <Panel
                {...controls}
                scene={scene}
                tab={hasGraph ? tab : "Exception"}
                onTab={setTab}
              />
            </div>
            <History
              {...controls}
              scene={scene}
              onExplain={tab === "Explain" ? undefined : () => setTab("Explain")}
            />
          </>
        ) : (
          <Splash snapshot={session.snapshot} />
        )}
      </BugReportContext.Provider>
    </div>
  );
}
