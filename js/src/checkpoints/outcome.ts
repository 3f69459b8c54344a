// Works out whether a checkpoint fails, from its recorded failure and its re-runs.
import type { Session } from "../session";
import type { Checkpoint, Failure, Rerun, Snapshot, Verdict } from "../types";

export const OUTCOMES: Record<Verdict, string> = {
  same: "✓ Still fails",
  passes: "✗ Does not fail",
  other: "≠ Fails differently",
  invalid: "! Cannot run",
};

export const outcomeWords = ({ verdict, device }: Rerun) => `${OUTCOMES[verdict]} on ${device}`;

/** One for each device that it was re-run on. */
export const rerunsOf = ({ reruns }: Snapshot, number: number) =>
  reruns.filter(({ checkpoint }) => checkpoint === number);

export function rerunDevice({ snapshot, selection }: Session): string {
  const names = snapshot.devices.map(({ name }) => name);
  const wanted = selection.rerunDevice ?? snapshot.device;
  return names.includes(wanted) ? wanted : names[0];
}

/** The re-run on the chosen device, or else on any. */
export function rerunOf(session: Session, number: number): Rerun | undefined {
  const reruns = rerunsOf(session.snapshot, number);
  return reruns.find(({ device }) => device === rerunDevice(session)) ?? reruns.at(-1);
}

export function rerunFailure(session: Session, rerun: Rerun | undefined): Failure | undefined {
  return rerun && rerun.failure !== null ? session.detail("failure", rerun.failure) : undefined;
}

/** PyTorch's scripts do not say how they failed. */
export const isUntried = ({ confirmed, hasGraph }: Checkpoint) => !confirmed && hasGraph;

/** The recorded failure. Where there is none, that of a re-run. */
export function failureOf(session: Session, checkpoint: Checkpoint): Failure | undefined {
  if (!isUntried(checkpoint)) return checkpoint.failure;
  return rerunFailure(session, rerunOf(session, checkpoint.number));
}
