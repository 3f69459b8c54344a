import type { Replay, Session } from "../session";
import type { Command, Details, Recording, Selection, Snapshot } from "../types";
import { readers } from "./recording";

const SHORTEST_WAIT_MS = 150;

/** A session for a run that is embedded in the page. Its commands only control playback. */
export class ReplaySession implements Session, Replay {
  readonly connection = "live";
  readonly awaitingCommand = false;
  readonly replay = this;
  readonly attempts: number;
  position: number;
  snapshot: Snapshot;
  selection: Selection;
  private timer: number | undefined;
  private readonly read: ReturnType<typeof readers>;
  private readonly details = new Map<string, unknown>();
  private readonly listeners = new Set<() => void>();

  constructor(
    private readonly recording: Recording,
    private readonly graphviz: string,
  ) {
    this.read = readers(recording);
    this.attempts = recording.attempts.length;
    this.position = this.attempts + 1;
    this.snapshot = { ...recording.snapshot, delay: 1 };
    this.selection = {
      nodes: [],
      attempt: null,
      checkpoint: null,
      compareTo: this.restingComparison,
      showCheckpoints: !this.snapshot.checkpoints[0].confirmed,
      showDevices: false,
      showProgram: false,
      rerunDevice: null,
      against: "original",
      follow: true,
      opened: [],
      fits: 0,
      teaching: false,
      quiz: false,
      guesses: [],
    };
  }

  get result() {
    return this.recording.snapshot.checkpoint?.number ?? 0;
  }

  get playing() {
    return this.timer !== undefined;
  }

  play() {
    this.show(this.position > this.attempts ? 0 : this.position + 1);
    if (this.position <= this.attempts) {
      const wait = Math.max(1000 * this.snapshot.delay, SHORTEST_WAIT_MS);
      this.timer = setTimeout(() => this.play(), wait);
    }
    this.notify();
  }

  pause() {
    this.stop();
    this.notify();
  }

  goTo(position: number) {
    this.show(position);
    this.notify();
  }

  select(change: Partial<Selection>) {
    // Picking an attempt moves the replay there, and deselecting it moves it to the end.
    if (change.attempt != null) this.moveTo(change.attempt + 1);
    else if (change.attempt === null) this.moveTo(this.attempts + 1);
    this.selection = { ...this.selection, ...change };
    this.notify();
  }

  send(command: Command) {
    if (command.name === "set_delay") this.snapshot = { ...this.snapshot, delay: command.seconds };
    this.notify();
  }

  detail<Kind extends keyof Details>(kind: Kind, number: number) {
    const key = `${kind}/${number}`;
    if (!this.details.has(key)) this.details.set(key, this.read[kind](number));
    return this.details.get(key) as Details[Kind] | undefined;
  }

  async script() {
    return this.recording.script;
  }

  async graphvizSource() {
    return this.graphviz;
  }

  subscribe(listener: () => void) {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  /** A log has no graphs, so it shows how the exception changes. */
  private get restingComparison() {
    return this.snapshot.hasGraph ? null : "previous";
  }

  private show(position: number) {
    this.moveTo(position);
    const attempt = position > 0 && position <= this.attempts ? position - 1 : null;
    const compareTo = this.restingComparison;
    this.selection = { ...this.selection, attempt, checkpoint: null, compareTo };
  }

  private moveTo(position: number) {
    const { snapshot: end, attempts, checkpoints } = this.recording;
    this.stop();
    this.position = position;
    this.snapshot = { ...end, delay: this.snapshot.delay };
    if (position > this.attempts || !end.checkpoint) return;
    const current = position ? attempts[position - 1].after : (attempts[0]?.base ?? 0);
    const { number, size } = checkpoints[current];
    this.snapshot.checkpoint = { ...end.checkpoint, number, size };
    this.snapshot.phase = position ? "paused" : "ready";
  }

  private stop() {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private notify() {
    for (const listener of this.listeners) listener();
  }
}
