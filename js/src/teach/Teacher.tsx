import { Sentence } from "../Sentence";
import type { Scene } from "../scene";
import type { Session } from "../session";
import { type ControlProps, isSteerable } from "../steering";
import type { Attempt, Beat, Lesson, Trial } from "../types";
import { verdictOf } from "../words";
import { attemptsMade } from "./answers";
import { betweenSteps, whatAndWhy } from "./narration";
import { Pseudocode } from "./Pseudocode";
import { Quiz } from "./Quiz";

const overview = (noun: string): Lesson => ({
  title: "The whole idea",
  purpose: "",
  usesGranularity: false,
  lines: [
    ["start", "while there is an edit to try:"],
    ["propose", `    candidate = the ${noun} with that edit`],
    ["run", "    run the candidate"],
    ["keep", "    if it fails the same way: keep it"],
    ["reject", `    else: put the ${noun} back`],
    ["end", `what is left is the smallest failing ${noun}`],
  ],
});

/** Whether the search halved its granularity just before this trial. */
function isHalved(session: Session, trial: Trial, judged: Attempt | null) {
  const index = (judged?.index ?? attemptsMade(session)) - 1;
  if (index < 0 || !trial.lesson.lines.some(([beat]) => beat === "halve")) return false;
  const before = session.detail("attempt", index);
  return (
    before?.after === trial.base &&
    before.verdict !== "same" &&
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
  const done = session.snapshot.phase === "done" && !scene.trial && !scene.browsing;
  // The step that finishes the search is narrated like any other, before the summing-up.
  const made = attemptsMade(session);
  const last = done && made ? (session.detail("attempt", made - 1) ?? null) : null;
  const trial = scene.trial ?? last;
  const judged = last ?? (trial === scene.attempt ? scene.attempt : null);
  const heading = judged
    ? `Step ${judged.index + 1} · ${verdictOf(judged).symbol} ${verdictOf(judged).words}`
    : trial
      ? `Step ${made + 1} · ${scene.previewing ? "Not tried yet" : "Running"}`
      : "How it works";

  return (
    <section class="gm-teach" aria-label="Teaching" data-outcome={judged?.verdict ?? "open"}>
      <div class="gm-narration">
        <small>
          {heading}
          {done && " · Finished"}
        </small>
        <p aria-live={session.snapshot.phase === "running" ? "off" : "polite"}>
          {trial && <Sentence text={whatAndWhy(trial)} scene={scene} session={session} />}
          {judged && ": "}
          {judged && <b>{judged.conclusion}</b>}
          {trial && ". "}
          {!scene.trial && betweenSteps(scene, session.snapshot)}
        </p>
        {isSteerable(session) && <Quiz {...controls} scene={scene} />}
      </div>
      <Pseudocode
        lesson={scene.trial?.lesson ?? overview(session.snapshot.noun)}
        granularity={trial?.granularity ?? 0}
        beats={beatsOf(session, scene, judged)}
      />
    </section>
  );
}
