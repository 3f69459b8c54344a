import { Button } from "../Button";
import { type ControlProps, isFree, isSteerable } from "../steering";
import type { Command } from "../types";
import { Choices } from "./Choices";
import { ExportMenu } from "./ExportMenu";
import { FullWindow } from "./FullWindow";
import { Menu } from "./Menu";
import { MoreMenu } from "./MoreMenu";

const OTHER_STEPS: [label: string, hint: string, Command][] = [
  ["Preview", "Show what Step would try, without trying it", { name: "preview" }],
  [
    "Next success",
    "Keep trying until one smaller graph still fails",
    { name: "run", until_success: true },
  ],
];

export function Controls(props: ControlProps) {
  const { session, send } = props;
  const { teaching, quiz } = session.selection;
  const { phase, checkpoint, pending, preview } = session.snapshot;
  if (!checkpoint) return null;

  const free = isFree(props);
  const canSearch = free && phase !== "done";
  const searching = phase === "running" || pending !== null;
  return (
    <div class="gm-controls">
      <div class="gm-buttons">
        <div class="gm-split">
          <Button
            hint="Try one smaller graph"
            enabled={canSearch}
            onClick={() => send({ name: teaching && quiz && !preview ? "ask" : "step" })}
          >
            Step
          </Button>
          <Menu icon="down" hint="Other ways to search" side="left" enabled={canSearch}>
            {(close) =>
              OTHER_STEPS.map(([label, hint, command]) => (
                <button
                  key={label}
                  type="button"
                  title={hint}
                  onClick={() => {
                    send(command);
                    close();
                  }}
                >
                  {label}
                </button>
              ))
            }
          </Menu>
        </div>
        <Button
          primary
          icon={searching ? "pause" : "run"}
          hint={searching ? "Stop, and keep the smallest graph so far" : "Keep trying until done"}
          enabled={searching ? isSteerable(session) : canSearch}
          onClick={() => send({ name: searching ? "pause" : "run" })}
        >
          {searching ? "Pause" : "Run"}
        </Button>
        <Button
          hint="Go back one checkpoint"
          enabled={free && checkpoint.canUndo}
          onClick={() => send({ name: "undo" })}
        >
          Undo
        </Button>
      </div>
      <Choices {...props} searching={searching} />
      <div class="gm-buttons gm-extras">
        <ExportMenu session={session} />
        <MoreMenu {...props} />
        <FullWindow />
      </div>
    </div>
  );
}
