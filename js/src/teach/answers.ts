import type { Session } from "../session";
import type { Attempt, Guess } from "../types";

const HISTORY_PAGE = 50;

export interface Answer {
  attempt: Attempt;
  guess: Guess;
  right: boolean;
}

export const attemptsMade = ({ snapshot: { history } }: Session) =>
  history.pages * HISTORY_PAGE + history.recent.length;

/** The guesses that have had their verdict. One whose step was paused never gets it. */
export function answers(session: Session): Answer[] {
  return session.selection.guesses.flatMap((guess) => {
    const attempt = guess.index < attemptsMade(session) && session.detail("attempt", guess.index);
    if (!attempt || attempt.explanation !== guess.explanation) return [];
    return { attempt, guess, right: guess.fails === (attempt.verdict === "same") };
  });
}
