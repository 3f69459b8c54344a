import type { Command, Details, Selection, Snapshot } from "./types";

export type Connection = "live" | "silent" | "gone";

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
  graphvizSource(): Promise<string>;
  select(change: Partial<Selection>): void;
  send(command: Command): void;
  subscribe(listener: () => void): () => void;
}
