import type { Scene } from "../scene";
import type { Session } from "../session";
import { CodeTab } from "./CodeTab";
import { ExceptionTab } from "./ExceptionTab";
import { NodeTab } from "./NodeTab";

const TABS = ["Exception", "Code", "Node"] as const;
export type Tab = (typeof TABS)[number];

interface Props {
  session: Session;
  scene: Scene;
  tab: Tab;
  onTab(tab: Tab): void;
  node: string | null;
  onNode(name: string): void;
}

export function Panel({ session, scene, tab, onTab, node, onNode }: Props) {
  return (
    <div class="gm-panel">
      <div class="gm-tabs" role="tablist">
        {TABS.map((name) => (
          <button
            key={name}
            type="button"
            role="tab"
            aria-selected={name === tab}
            onClick={() => onTab(name)}
          >
            {name}
          </button>
        ))}
      </div>
      <div key={tab} class="gm-tab" role="tabpanel" aria-label={tab}>
        {tab === "Exception" && <ExceptionTab session={session} scene={scene} />}
        {tab === "Code" && <CodeTab scene={scene} node={node} onNode={onNode} />}
        {tab === "Node" && <NodeTab scene={scene} node={node} onNode={onNode} />}
      </div>
    </div>
  );
}
