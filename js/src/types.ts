// What Python sends. Mirrors graphmin_widget/view/snapshot.py and details.py.

export type Verdict = "same" | "passes" | "other" | "invalid";
export type NodeState = "kept" | "removed" | "input" | "added" | "changed";

/** Half-open ranges of positions in a checkpoint's list of nodes. */
export type Spans = [number, number][];

export interface Size {
  calls: number;
  nodes: number;
}

export interface Difference {
  place: string;
  name: string;
  examples: [index: string, expected: string, actual: string][];
  /** For each patch of the tensor, the share of its elements that differ. */
  picture: number[][];
}

export interface Failure {
  kind: string;
  title: string;
  text: string;
  suspects: string[];
  difference: Difference | null;
}

export interface GraphNode {
  name: string;
  op: string;
  operator: string;
  operands: string[];
  spec: string;
  stride: string;
  statistics: string;
  module: string;
  source: string;
  parameter: boolean;
  output: boolean;
  /** The nodes of a subgraph, named `<this node>/<their own name>`. */
  inner: GraphNode[];
}

export interface CodeLine {
  text: string;
  node: string | null;
}

export interface Checkpoint {
  number: number;
  parent: number | null;
  /** The file, or the line of a log, that it was read from. */
  label: string;
  /** Whether it was seen to fail. If not, `failure` is what a log recorded, or a stand-in. */
  confirmed: boolean;
  hasGraph: boolean;
  size: Size;
  nodes: GraphNode[];
  failure: Failure;
  code: CodeLine[];
}

/** The part that a line of pseudocode plays. */
export type Beat = "start" | "loop" | "propose" | "run" | "keep" | "reject" | "halve" | "end";

export interface Lesson {
  title: string;
  /** It follows "To". */
  purpose: string;
  lines: [Beat, string][];
  usesGranularity: boolean;
}

export interface Guess {
  /** The place in the history that the candidate was to take. */
  index: number;
  explanation: string;
  fails: boolean;
}

export interface Finding {
  topic: string;
  change: string;
  verdict: Verdict;
}

/** Its texts mark code with backticks. */
export interface Explanation {
  firstFailingStage: string | null;
  findings: Finding[];
  nearest: { change: string; hunks: { failing: string[]; passing: string[] }[] } | null;
  workaround: { advice: string; seenOn: string } | null;
  untested: number;
}

export interface Trial {
  strategy: string;
  lesson: Lesson;
  granularity: number;
  explanation: string;
  base: number;
  size: Size;
  removed: Spans;
  newInputs: Spans;
}

export interface Attempt extends Trial {
  index: number;
  verdict: Verdict;
  accepted: boolean;
  /** The checkpoint that the search stood at once this was judged. */
  after: number;
  failure: Failure | null;
  seconds: number;
  output: string;
}

export interface HistoryRow {
  verdict: Verdict;
  /** The size of the failing graph once this attempt was judged. */
  nodes: number;
}

export interface Rerun {
  checkpoint: number;
  device: string;
  verdict: Verdict;
  /** The number to fetch its failure by. */
  failure: number | null;
  seconds: number;
}

export interface Choice {
  strategy: string | null;
  granularity: number | null;
}

export interface Snapshot {
  revision: number;
  /** How many commands have arrived, so that a click can tell when it has been heard. */
  commands: number;
  phase:
    | "starting"
    | "ready"
    | "working"
    | "running"
    | "watching"
    | "paused"
    | "done"
    | "passes"
    | "failed";
  activity: string;
  problem: string;
  notes: string[];
  /** How often the failure showed, and so how often a candidate is run. Null if it always does. */
  flaky: { failed: number; runs: number; tries: number } | null;
  title: string;
  original: { number: number; size: Size } | null;
  checkpoint: { number: number; size: Size; canUndo: boolean; largestGranularity: number } | null;
  pending: Trial | null;
  preview: Trial | null;
  pinned: string[];
  delay: number;
  /** Other failures, each with the smallest attempt that showed it. */
  others: { title: string; count: number; index: number }[];
  /** The last attempt, for as long as it explains the current checkpoint. */
  latest: number | null;
  history: { pages: number; recent: HistoryRow[] };
  queries: number;
  seconds: number;
  choice: Choice;
  granularity: number;
  strategies: { name: string; title: string; summary: string }[];
  devices: { name: string; label: string }[];
  device: string;
  /** The path that the run was opened from, if it was. */
  opened: string;
  /** What it was recorded with, in words. */
  environment: string;
  /** Whether another process is writing it. */
  watching: boolean;
  /** False for a console log. */
  hasGraph: boolean;
  /** The device that the graph was recorded on, while that is not here and it has not moved. */
  absentDevice: string;
  /** By number. */
  checkpoints: {
    label: string;
    nodes: number;
    parent: number | null;
    confirmed: boolean;
    /** The name of the one that made it. */
    strategy: string | null;
  }[];
  reruns: Rerun[];
  rerunning: boolean;
  comparingDevices: boolean;
  /** Of the current checkpoint. */
  explanation: Explanation | null;
  /** What is being done for an explanation or a bug report, if anything. */
  explaining: string;
  explainProblem: string;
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
  /** Null for the search's own. */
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

export type Command =
  | { name: "step" | "preview" | "ask" | "pause" | "undo" | "compare_devices" }
  | { name: "run"; until_success?: boolean }
  | { name: "try_removing" | "try_keeping" | "pin" | "unpin"; names: string[] }
  | { name: "explain"; report?: boolean }
  | { name: "set_delay"; seconds: number }
  | { name: "continue_from"; number: number }
  | { name: "rerun"; numbers: number[] | null; device: string }
  | { name: "chase"; index: number }
  | ({ name: "choose" } & Choice)
  | { name: "move_to"; device: string };

/** What can be fetched, as `<kind>/<number>`. The answer for one key never changes. */
export interface Details {
  checkpoint: Checkpoint;
  attempt: Attempt;
  /** An attempt's candidate. */
  code: CodeLine[];
  history: HistoryRow[];
  /** A re-run's. */
  failure: Failure;
}
