// What Python sends. Mirrors graphmin_widget/widget/snapshot.py and details.py.

export type Verdict = "same" | "passes" | "other" | "invalid";
export type NodeState = "kept" | "removed" | "input";

/** Half-open ranges of positions in a checkpoint's list of nodes. */
export type Spans = [number, number][];

export interface Size {
  calls: number;
  nodes: number;
}

export interface Failure {
  kind: string;
  title: string;
  text: string;
  suspects: string[];
}

export interface GraphNode {
  name: string;
  op: string;
  operator: string;
  operands: string[];
  spec: string;
  stride: string;
  module: string;
  source: string;
  parameter: boolean;
  output: boolean;
}

export interface Checkpoint {
  number: number;
  size: Size;
  nodes: GraphNode[];
  failure: Failure;
  code: { text: string; node: string | null }[];
}

export interface Trial {
  strategy: string;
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
  failure: Failure | null;
  seconds: number;
  output: string;
}

export interface HistoryRow {
  verdict: Verdict;
  /** The size of the failing graph once this attempt was judged. */
  nodes: number;
}

export interface Choice {
  strategy: string | null;
  granularity: number | null;
}

export interface Snapshot {
  revision: number;
  /** How many commands have arrived, so that a click can tell when it has been heard. */
  commands: number;
  phase: "starting" | "ready" | "working" | "running" | "paused" | "done" | "passes" | "failed";
  activity: string;
  problem: string;
  notes: string[];
  title: string;
  original: { number: number; size: Size } | null;
  checkpoint: { number: number; size: Size; canUndo: boolean; largestGranularity: number } | null;
  pending: Trial | null;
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
}

export type Command =
  | { name: "step" | "run" | "pause" | "undo" }
  | ({ name: "choose" } & Choice)
  | { name: "move_to"; device: string };

/** What can be fetched, as `<kind>/<number>`. The answer for one key never changes. */
export interface Details {
  checkpoint: Checkpoint;
  attempt: Attempt;
  history: HistoryRow[];
}
