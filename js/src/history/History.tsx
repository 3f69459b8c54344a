import { useMemo, useRef } from "preact/hooks";
import { Button } from "../Button";
import { Sentence } from "../Sentence";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { type ControlProps, isFree } from "../steering";
import type { HistoryRow } from "../types";
import { extent, verdictOf } from "../words";
import { SizePlot } from "./SizePlot";
import { Strip } from "./Strip";

function historyPages(session: Session): HistoryRow[][] | undefined {
  const { pages, recent } = session.snapshot.history;
  const full = Array.from({ length: pages }, (_, page) => session.detail("history", page));
  return full.every((page) => page !== undefined) ? [...full, recent] : undefined;
}

function caption(scene: Scene, { snapshot, replay }: Session): string {
  const { trial, attempt, checkpoint, previewing, browsing } = scene;
  if (trial && trial === attempt) {
    return `${attempt.explanation} ${verdictOf(attempt).outcome}`;
  }
  if (trial) return `${trial.explanation} ${previewing ? "Step tries it." : "Does it still fail?"}`;
  if (snapshot.activity) return `${snapshot.activity}…`;
  if (!snapshot.hasGraph)
    return "Each mark is a candidate that the log names. Click one to see it.";
  if (browsing) return `This is checkpoint ${checkpoint.number}. Looking changes nothing.`;
  if (snapshot.watching) return "Attempts appear here as the other process makes them.";
  if (snapshot.phase === "done") {
    return `Down to ${extent(checkpoint.size, snapshot.part)}, and the search found nothing more to remove.`;
  }
  if (replay) return "Each attempt removes something, and is kept if the rest still fails.";
  return "Step removes something and keeps the result if it still fails. Run repeats that.";
}

export function History(props: ControlProps & { scene: Scene }) {
  const { session, scene, send } = props;
  const { snapshot } = session;
  const known = useRef<HistoryRow[][]>([]);
  known.current = historyPages(session) ?? known.current;
  const pages = known.current;
  const rows = useMemo(() => pages.flat(), [pages.length, pages.at(-1)?.length]);
  const { attempt: selected, showCheckpoints, teaching } = session.selection;
  const select = (attempt: number | null) => session.select({ attempt, checkpoint: null });
  const backToNow = () => {
    const compareTo = snapshot.hasGraph ? null : session.selection.compareTo;
    session.select({ attempt: null, checkpoint: null, compareTo });
  };
  const start = snapshot.original?.size.nodes ?? 1;
  const timeline = {
    largest: rows.reduce((most, { nodes }) => Math.max(most, nodes), start),
    shown: selected ?? (scene.browsing || scene.previewing ? null : snapshot.latest),
    onSelect: select,
  };

  const continueFrom = (number: number, where: string) =>
    number !== snapshot.checkpoint?.number && (
      <button type="button" class="gm-link" onClick={() => send({ name: "continue_from", number })}>
        Continue from {where} it
      </button>
    );
  const revisited = selected !== null && isFree(props) && scene.attempt;

  return (
    <section class="gm-history" aria-label="History">
      <SizePlot unit={session.snapshot.part} {...timeline} rows={rows} start={start} />
      <Strip
        {...timeline}
        pages={pages}
        following={selected === null}
        waiting={!!snapshot.pending}
      />
      <div class="gm-buttons">
        <Button
          icon="checkpoints"
          hint="Look through, compare and re-run the graphs that the search kept"
          expanded={showCheckpoints}
          onClick={() => session.select({ showCheckpoints: !showCheckpoints })}
        >
          Checkpoints
        </Button>
        {snapshot.hasGraph && (
          <Button
            icon="teach"
            hint="Narrate each step, and show the algorithm as it runs"
            pressed={teaching}
            onClick={() => session.select({ teaching: !teaching })}
          >
            Teach
          </Button>
        )}
      </div>
      <p class="gm-caption">
        {scene.trial ? (
          <Sentence text={caption(scene, session)} scene={scene} session={session} />
        ) : (
          caption(scene, session)
        )}
        {revisited && continueFrom(revisited.base, "before")}
        {revisited && revisited.after !== revisited.base && continueFrom(revisited.after, "after")}
        {(selected !== null || (scene.browsing && snapshot.hasGraph)) && (
          <button type="button" class="gm-link" onClick={backToNow}>
            {session.replay ? "Back to the result" : "Back to now"}
          </button>
        )}
      </p>
    </section>
  );
}
