import { CompilerTab } from "../compiler/CompilerTab";
import { ExplainTab } from "../explain/ExplainTab";
import { errorsOf } from "../graph/errors";
import { ResultTab } from "../result/ResultTab";
import type { Scene } from "../scene";
import type { ControlProps } from "../steering";
import { CodeTab } from "./CodeTab";
import { ExceptionTab } from "./ExceptionTab";
import { NodeTab } from "./NodeTab";
import { OthersTab } from "./OthersTab";
import { SelectionBar } from "./SelectionBar";

const TABS = ["Result", "Exception", "Code", "Node", "Compiler", "Explain", "Others"] as const;
export type Tab = (typeof TABS)[number];

const ABOUT_GRAPHS: Tab[] = ["Code", "Node", "Compiler"];

interface Props extends ControlProps {
  scene: Scene;
  tab: Tab;
  onTab(tab: Tab): void;
}

export function Panel({ scene, tab, onTab, ...controls }: Props) {
  const { session } = controls;
  const others = session.snapshot.others.length;
  const offered = TABS.filter(
    (name) => !(session.snapshot.noun !== "graph" && ABOUT_GRAPHS.includes(name)),
  );
  const tabs = offered.filter((name) =>
    session.snapshot.hasGraph ? name !== "Others" || others || tab === name : name === "Exception",
  );
  const moveWithArrows = (event: KeyboardEvent, from: number) => {
    const step = { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const to = (from + step) % tabs.length;
    onTab(tabs[to]);
    (event.target as HTMLElement).parentElement?.querySelectorAll("button")[to].focus();
  };
  return (
    <div class="gm-panel">
      <div class="gm-tabs" role="tablist">
        {tabs.map((name, at) => (
          <button
            key={name}
            type="button"
            role="tab"
            aria-selected={name === tab}
            tabIndex={name === tab ? 0 : -1}
            title={name === "Others" ? "Other failures that the search found" : undefined}
            onClick={() => onTab(name)}
            onKeyDown={(event) => moveWithArrows(event, at)}
          >
            {name === "Others" && others ? `Others ${others}` : name}
          </button>
        ))}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div key={tab} class="gm-tab" role="tabpanel" aria-label={tab} tabIndex={0}>
        {tab === "Result" && <ResultTab {...controls} />}
        {tab === "Exception" && <ExceptionTab {...controls} scene={scene} />}
        {tab === "Code" && <CodeTab session={session} scene={scene} />}
        {tab === "Node" && (
          <NodeTab
            errors={errorsOf(session, scene)}
            scene={scene}
            node={session.selection.nodes.at(-1)}
            onNode={(name) => session.select({ nodes: [name] })}
          />
        )}
        {tab === "Compiler" && <CompilerTab {...controls} />}
        {tab === "Explain" && <ExplainTab {...controls} scene={scene} />}
        {tab === "Others" && (
          <OthersTab
            {...controls}
            onShow={(attempt) => {
              session.select({ attempt, checkpoint: null });
              onTab("Exception");
            }}
          />
        )}
      </div>
      <SelectionBar {...controls} scene={scene} />
    </div>
  );
}
