// The types that only the front end uses, and the generated types of Python's messages.
export type * from "./messages";

export type NodeState = "kept" | "removed" | "input" | "added" | "changed";

/** The user's answer to a quiz question. */
export interface Guess {
  /** The position in the history that the candidate gets if it is run. */
  index: number;
  explanation: string;
  fails: boolean;
}

/** What the user is looking at. Python can read and set it too. */
export interface Selection {
  nodes: string[];
  /** A position in the history, or null to follow the search. */
  attempt: number | null;
  /** A checkpoint's number, or null to follow the search. */
  checkpoint: number | null;
  compareTo: number | "previous" | null;
  showCheckpoints: boolean;
  showDevices: boolean;
  showProgram: boolean;
  /** Null means the search's device. */
  rerunDevice: string | null;
  against: "original" | "previous";
  follow: boolean;
  /** The folds that the user opened. */
  opened: string[];
  /** Counts the requests to show the whole graph. */
  fits: number;
  teaching: boolean;
  quiz: boolean;
  guesses: Guess[];
}
