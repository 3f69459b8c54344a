import type { Command, Details, Selection, Snapshot } from "./types";

export type Connection = "live" | "silent" | "gone";

/** Moves through a run that is over. */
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

/** All that the components know of where a run comes from. */
export interface Session {
  readonly snapshot: Snapshot;
  readonly selection: Selection;
  readonly connection: Connection;
  /** True from a command being sent until a snapshot reflects it. */
  readonly awaitingCommand: boolean;
  /** The detail if it is here. If not it is fetched, and subscribers hear when it arrives. */
  detail<Kind extends keyof Details>(kind: Kind, number: number): Details[Kind] | undefined;
  script(): Promise<string>;
  /** In an exported page, where nothing can be run. */
  readonly replay?: Replay;
  /** Writes such a page. */
  page?(values: boolean): Promise<string>;
  /** Explains the failure first, if need be. Missing where nothing can run. */
  bugReport?(): Promise<string>;
  graphvizSource(): Promise<string>;
  select(change: Partial<Selection>): void;
  send(command: Command): void;
  subscribe(listener: () => void): () => void;
}
