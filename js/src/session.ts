import type { Command, Details, Selection, Snapshot } from "./types";

export type Connection = "live" | "silent" | "gone";

/** The playback controls of an exported run. */
export interface Replay {
  readonly attempts: number;
  /** 0 is the start, then come the attempts, and one past the last is the end. */
  readonly position: number;
  readonly playing: boolean;
  /** The checkpoint that it ends on. */
  readonly result: number;
  play(): void;
  pause(): void;
  goTo(position: number): void;
}

/** The components' only access to a run, whether it is in a kernel or in an exported page. */
export interface Session {
  readonly snapshot: Snapshot;
  readonly selection: Selection;
  readonly connection: Connection;
  /** True from a command being sent until a snapshot reflects it. */
  readonly awaitingCommand: boolean;
  /** Returns a cached detail. Otherwise it fetches it, and notifies subscribers on arrival. */
  detail<Kind extends keyof Details>(kind: Kind, number: number): Details[Kind] | undefined;
  script(): Promise<string>;
  /** A zip archive of the script and its file of inputs. An exported page has none. */
  scriptWithInputs?(): Promise<Uint8Array<ArrayBuffer>>;
  /** Set only in an exported page, where nothing can be run. */
  readonly replay?: Replay;
  /** Returns the HTML of an exported page. */
  page?(values: boolean): Promise<string>;
  /** Explains the failure first if needed. It is undefined in an exported page. */
  bugReport?(): Promise<string>;
  graphvizSource(): Promise<string>;
  select(change: Partial<Selection>): void;
  send(command: Command): void;
  subscribe(listener: () => void): () => void;
}
