// Which commands a run accepts, and the props of every component that can send one.
import type { Session } from "./session";
import type { Command } from "./types";

export interface ControlProps {
  session: Session;
  busy: boolean;
  send(command: Command): void;
}

/** Whether we may change the run. A log, or a run that another process writes, is read-only. */
export const isSteerable = ({ connection, snapshot, replay }: Session) =>
  connection !== "gone" && snapshot.hasGraph && !snapshot.watching && !replay;

/** Whether a command that changes the run would be accepted now. */
export const isFree = ({ session, busy }: ControlProps) => !busy && isSteerable(session);

/** A re-run writes nothing, so it is allowed while watching another process. */
export const canRerun = ({ session, busy }: ControlProps) =>
  !busy && session.connection !== "gone" && session.snapshot.hasGraph;
