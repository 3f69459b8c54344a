import type { ComponentChildren } from "preact";
import { useEffect, useReducer, useState } from "preact/hooks";
import { Button } from "./Button";
import { Checkpoints } from "./checkpoints/Checkpoints";
import { Controls } from "./controls/Controls";
import { DeviceOutcomes } from "./DeviceOutcomes";
import { BugReportContext, RefusedReport, useBugReport } from "./explain/bug-report";
import { GraphPane } from "./graph/GraphPane";
import { usePicture } from "./graph/picture";
import { Header, ProgramHeader } from "./Header";
import { History } from "./history/History";
import { Notices, Splash } from "./Notices";
import { Panel, type Tab } from "./panel/Panel";
import { SourcePane } from "./panel/SourcePane";
import { CallStrip } from "./program/CallStrip";
import { ProgramScreen } from "./program/ProgramScreen";
import { ReplayControls } from "./replay/ReplayControls";
import { useScene } from "./scene";
import type { Session } from "./session";
import { Teacher } from "./teach/Teacher";
import type { Command } from "./types";
import { count } from "./words";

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
  // Each search starts with nothing drawn and no tab chosen.
  return (
    <Search key={session.snapshot.search} session={session}>
      {children}
    </Search>
  );
}

function Search({ session, children }: Props) {
  const { nodes, showCheckpoints, showDevices, teaching } = session.selection;
  const { phase, hasGraph, noun, program } = session.snapshot;
  const isDrawn = noun === "graph";
  const { scene, loading } = useScene(session);
  const picture = usePicture(session, hasGraph && isDrawn ? scene : undefined, nodes);
  const busy = session.awaitingCommand || ["starting", "working", "running"].includes(phase);
  const done = phase === "done";
  const status = busy || loading || picture.stale ? "busy" : done ? "done" : "idle";

  // Until the user picks a tab, a finished run shows its answer and any other its exception.
  const [chosen, choose] = useState<Tab | null>(null);
  const showsResult = done && !scene?.trial && !scene?.browsing;
  const tab = chosen ?? (showsResult ? "Result" : "Exception");
  const followsSelection = isDrawn && chosen !== "Code" && chosen !== "Compiler";
  useEffect(() => {
    if (showsResult || chosen === "Result") choose(null);
  }, [showsResult]);

  const send = (command: Command) => {
    if (!LEAVE_THE_VIEW.includes(command.name)) {
      session.select({ attempt: null, checkpoint: null, compareTo: null, nodes: [] });
      if (followsSelection) choose(null);
    }
    session.send(command);
  };
  const bugReport = useBugReport(session);
  const controls = { session, busy, send };

  if (program && (session.selection.showProgram || !session.snapshot.checkpoint)) {
    return (
      <div class="graphmin" data-status={program.state === "running" ? "busy" : status}>
        {session.connection !== "gone" && children}
        <div class="gm-frame" data-screen="program">
          <ProgramHeader session={session} program={program} />
          {session.connection === "gone" && <Notices {...controls} />}
          <ProgramScreen {...controls} program={program} />
        </div>
      </div>
    );
  }
  return (
    <div class="graphmin" data-status={status}>
      {session.connection !== "gone" && (scene || !session.snapshot.checkpoint) && children}
      <BugReportContext.Provider value={bugReport}>
        <div class="gm-frame" data-empty={!scene && phase !== "starting"}>
          <Header session={session} />
          {session.replay ? (
            <ReplayControls {...controls} replay={session.replay} />
          ) : (
            <Controls {...controls} />
          )}
          <Notices {...controls} />
          <RefusedReport />
          {scene ? (
            <>
              {program && (
                <CallStrip {...program}>
                  {program.findings.length > 0 && (
                    <Button
                      icon="earlier"
                      hint="Back to the program and all its findings"
                      onClick={() => session.select({ showProgram: true })}
                    >
                      {count(program.findings.length, "finding")}
                    </Button>
                  )}
                </CallStrip>
              )}
              {showDevices && <DeviceOutcomes {...controls} />}
              {showCheckpoints && <Checkpoints {...controls} />}
              {teaching && hasGraph && <Teacher {...controls} scene={scene} />}
              <div class="gm-body" data-graph={hasGraph} data-tab={tab}>
                {!isDrawn && <SourcePane session={session} scene={scene} />}
                {hasGraph && isDrawn && (
                  <GraphPane
                    session={session}
                    picture={picture}
                    finished={done}
                    selected={nodes}
                    pinned={session.snapshot.pinned}
                    onSelect={(names) => {
                      session.select({ nodes: names });
                      if (followsSelection) choose(names.length ? "Node" : null);
                    }}
                  />
                )}
                <Panel
                  {...controls}
                  scene={scene}
                  tab={hasGraph ? tab : "Exception"}
                  onTab={choose}
                />
              </div>
              <History {...controls} scene={scene} />
            </>
          ) : (
            <Splash snapshot={session.snapshot} />
          )}
        </div>
      </BugReportContext.Provider>
    </div>
  );
}
