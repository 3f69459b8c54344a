import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "../Button";
import type { Scene } from "../scene";
import { type ControlProps, isFree } from "../steering";
import { answers, attemptsMade } from "./answers";

export function Quiz({ scene, ...controls }: ControlProps & { scene: Scene }) {
  const { session, send } = controls;
  const { quiz, guesses } = session.selection;
  const { phase } = session.snapshot;
  const free = isFree(controls) && phase !== "done";
  const question = quiz && scene.previewing ? scene.trial : null;
  const index = attemptsMade(session);
  const scored = answers(session);
  const shown = phase === "done" && !scene.trial ? index - 1 : scene.attempt?.index;
  const waiting = scene.trial !== null && scene.trial !== scene.attempt;
  const answer = waiting ? undefined : scored.find(({ attempt }) => attempt.index === shown);

  // The button that was pressed goes away, and would take the keyboard's focus with it.
  const row = useRef<HTMLDivElement>(null);
  const hadFocus = useRef(false);
  useLayoutEffect(() => {
    if (!hadFocus.current || document.activeElement !== document.body) return;
    row.current?.querySelector("button")?.focus({ preventScroll: true });
  }, [!question]);
  const act = (name: "step" | "ask") => {
    hadFocus.current = !!row.current?.contains(document.activeElement);
    send({ name });
  };

  const guess = (fails: boolean) => () => {
    if (!question) return;
    const earlier = guesses.filter((made) => made.index !== index);
    session.select({ guesses: [...earlier, { index, explanation: question.explanation, fails }] });
    act("step");
  };

  return (
    <div class="gm-quiz">
      <div class="gm-question" ref={row}>
        {question && (
          <>
            <b>Will this still fail?</b>
            <Button hint="It will fail in the same way" enabled={free} onClick={guess(true)}>
              Yes
            </Button>
            <Button hint="It will pass, or fail otherwise" enabled={free} onClick={guess(false)}>
              No
            </Button>
          </>
        )}
        {quiz && !question && phase !== "done" && (
          <Button hint="Show the next candidate" enabled={free} onClick={() => act("ask")}>
            Next question
          </Button>
        )}
        {quiz && answer && (
          <b role="status">
            {answer.right ? "You were right." : "Not this time."}{" "}
            <small>You said {answer.guess.fails ? "yes" : "no"}.</small>
          </b>
        )}
      </div>
      {quiz && scored.length > 0 && (
        <span class="gm-score">
          Score {scored.filter(({ right }) => right).length} of {scored.length}
        </span>
      )}
      <label class="gm-field" title="Guess each verdict before you see it">
        <input
          type="checkbox"
          checked={quiz}
          onChange={() => {
            session.select({ quiz: !quiz });
            if (!quiz && free) send({ name: "ask" });
          }}
        />
        Quiz me
      </label>
    </div>
  );
}
