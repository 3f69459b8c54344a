import { useEffect, useReducer, useState } from "preact/hooks";
import { Controls } from "./Controls";
import { GraphPane } from "./graph/GraphPane";
import { usePicture } from "./graph/picture";
import { Header } from "./Header";
import { History } from "./History";
import { Notices, Splash } from "./Notices";
import { Panel, type Tab } from "./panel/Panel";
import { useScene } from "./scene";
import type { Session } from "./session";
import type { Command } from "./types";

export function App({ session }: { session: Session }) {
  const [, refresh] = useReducer<number, void>((renders) => renders + 1, 0);
  useEffect(() => {
    refresh();
    return session.subscribe(() => refresh());
  }, [session]);

  const [attempt, selectAttempt] = useState<number | null>(null);
  const [node, selectNode] = useState<string | null>(null);
  const [tab, setTab] = useState<Tab>("Exception");
  const { scene, loading } = useScene(session, attempt);
  const picture = usePicture(session, scene, node);

  const { phase } = session.snapshot;
  const busy = session.awaitingCommand || ["starting", "working", "running"].includes(phase);
  const status = busy || loading || picture.stale ? "busy" : phase === "done" ? "done" : "idle";

  const send = (command: Command) => {
    if (command.name !== "choose" && command.name !== "pause") selectAttempt(null);
    if (tab === "Node" && (command.name === "step" || command.name === "run")) setTab("Exception");
    session.send(command);
  };

  return (
    <div class="graphmin" data-status={status}>
      <Header session={session} busy={busy} send={send} />
      <Controls session={session} busy={busy} send={send} />
      <Notices session={session} />
      {scene ? (
        <>
          <div class="gm-body">
            <GraphPane
              picture={picture}
              finished={phase === "done"}
              selected={node}
              onSelect={(name) => {
                selectNode(name);
                if (tab !== "Code") setTab("Node");
              }}
            />
            <Panel
              session={session}
              scene={scene}
              tab={tab}
              onTab={setTab}
              node={node}
              onNode={selectNode}
            />
          </div>
          <History session={session} scene={scene} selected={attempt} onSelect={selectAttempt} />
        </>
      ) : (
        <Splash snapshot={session.snapshot} />
      )}
    </div>
  );
}
