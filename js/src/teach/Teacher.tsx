import { type ControlProps, isSteerable } from "../Controls";
import type { Scene } from "../scene";
import type { Session } from "../session";
import type { Attempt, Beat, Lesson, Trial } from "../types";
import { VERDICTS } from "../words";
import { attemptsMade } from "./answers";
import { betweenSteps, whatAndWhy, whatItTeaches } from "./narration";
import { Pseudocode } from "./Pseudocode";
import { Quiz } from "./Quiz";

const OVERVIEW: Lesson = {
  title: "The whole idea",
  purpose: "",
  usesGranularity: false,
  lines: [
    ["start", "while there is an edit to try:"],
    ["propose", "    candidate = the graph with that edit"],
    ["run", "    run the candidate"],
    ["keep", "    if it fails the same way: keep it"],
    ["reject", "    else: put the graph back"],
    ["end", "what is left is the smallest failing graph"],
  ],
};

/** Whether the search halved its granularity just before this trial. */
function isHalved(session: Session, trial: Trial, judged: Attempt | null) {
  const index = (judged?.index ?? attemptsMade(session)) - 1;
  if (index < 0 || !trial.lesson.lines.some(([beat]) => beat === "halve")) return false;
  const before = session.detail("attempt", index);
  return (
    before?.after === trial.base &&
    before.lesson.usesGranularity &&
    before.granularity > trial.granularity
  );
}

function beatsOf(session: Session, scene: Scene, judged: Attempt | null): Beat[] {
  const { trial, previewing, browsing } = scene;
  if (!trial) return browsing ? [] : [session.snapshot.phase === "done" ? "end" : "start"];
  const halved: Beat[] = isHalved(session, trial, judged) ? ["halve"] : [];
  if (previewing) return ["propose", ...halved];
  if (!judged) return [...halved, "propose", "run"];
  return [...halved, "propose", "run", judged.verdict === "same" ? "keep" : "reject"];
}

export function Teacher({ scene, ...controls }: ControlProps & { scene: Scene }) {
  const { session } = controls;
  const { trial, attempt, previewing } = scene;
  const judged = trial === attempt ? attempt : null;
  const heading = judged
    ? `Step ${judged.index + 1} · ${VERDICTS[judged.verdict].symbol} ${VERDICTS[judged.verdict].words}`
    : trial
      ? `Step ${attemptsMade(session) + 1} · ${previewing ? "Not tried yet" : "Running"}`
      : session.snapshot.phase === "done"
        ? "Finished"
        : "How it works";
  return (
    <section class="gm-teach" aria-label="Teaching" data-outcome={judged?.verdict ?? "open"}>
      <div class="gm-narration">
        <small>{heading}</small>
        <p aria-live={session.snapshot.phase === "running" ? "off" : "polite"}>
          {trial ? whatAndWhy(trial) : betweenSteps(scene, session.snapshot)}
          {judged && ": "}
          {judged && <b>{whatItTeaches(judged.verdict, judged)}</b>}
          {trial && "."}
        </p>
        {isSteerable(session) && <Quiz {...controls} scene={scene} />}
      </div>
      <Pseudocode
        lesson={trial?.lesson ?? OVERVIEW}
        granularity={trial?.granularity ?? 0}
        beats={beatsOf(session, scene, judged)}
      />
    </section>
  );
}
