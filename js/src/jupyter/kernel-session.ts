import type { Connection, Session } from "../session";
import type { Answer, Command, Details, Selection, Snapshot } from "../types";
import type { Managed } from "./late-start";
import { type Sender, SideComm } from "./side-comm";

interface Traits {
  snapshot: Snapshot;
  selected_nodes: string[];
  selected_attempt: number | null;
  selected_checkpoint: number | null;
  compare_to: Selection["compareTo"];
  show_checkpoints: boolean;
  show_devices: boolean;
  show_program: boolean;
  rerun_device: string | null;
  diff_against: Selection["against"];
  follow: boolean;
  open_folds: string[];
  teaching: boolean;
  quiz: boolean;
  _guesses: Selection["guesses"];
  _fits: number;
  _summary_class: string;
  _summary_output: Record<string, string>;
}

/** The part of anywidget's model that we use. */
export type Model = Sender &
  Managed & {
    get<Name extends keyof Traits>(name: Name): Traits[Name];
    set<Name extends keyof Traits>(name: Name, value: Traits[Name]): void;
    save_changes(): void;
    on(event: string, callback: (message: Answer) => void): void;
  };

type Waiter = { resolve(value: string): void; reject(error: Error): void };

const SELECTION_TRAITS = [
  "selected_nodes",
  "selected_attempt",
  "selected_checkpoint",
  "compare_to",
  "show_checkpoints",
  "show_devices",
  "show_program",
  "rerun_device",
  "diff_against",
  "follow",
  "open_folds",
  "teaching",
  "quiz",
  "_guesses",
  "_fits",
];
const POLL_MS = 1000;
const POLLS_UNTIL_SILENT = 4;

/** A session whose run lives in a Jupyter kernel. Every view of one widget shares it. */
export class KernelSession implements Session {
  snapshot: Snapshot;
  connection: Connection = "live";
  private commandsSent = 0;
  private unansweredPolls = 0;
  private readonly details = new Map<string, unknown>();
  private readonly waiters = new Map<string, Waiter[]>();
  private readonly listeners = new Set<() => void>();
  private readonly timer = setInterval(() => this.pollIfWaiting(), POLL_MS);
  private readonly comm: SideComm;

  constructor(private readonly model: Model) {
    this.comm = new SideComm(model);
    this.snapshot = model.get("snapshot");
    model.on("change:snapshot", () => {
      this.receive({ key: "snapshot", value: model.get("snapshot") });
    });
    for (const trait of SELECTION_TRAITS) {
      model.on(`change:${trait}`, () => this.notify());
    }
    model.on("msg:custom", (message) => this.receive(message));
    model.on("comm_live_update", () => {
      // The event does not say whether the comm connected or disconnected, so ask Python.
      this.setConnection("gone");
      this.ask("snapshot");
    });
    // What was sent while the page was loading may have been lost.
    this.ask("snapshot");
  }

  get awaitingCommand() {
    return this.snapshot.commands < this.commandsSent;
  }

  get selection(): Selection {
    const number = this.model.get("selected_attempt");
    return {
      nodes: this.model.get("selected_nodes"),
      attempt: number === null ? null : number - 1,
      checkpoint: this.model.get("selected_checkpoint"),
      compareTo: this.model.get("compare_to"),
      showCheckpoints: this.model.get("show_checkpoints"),
      showDevices: this.model.get("show_devices"),
      showProgram: this.model.get("show_program"),
      rerunDevice: this.model.get("rerun_device"),
      against: this.model.get("diff_against"),
      follow: this.model.get("follow"),
      opened: this.model.get("open_folds"),
      fits: this.model.get("_fits"),
      teaching: this.model.get("teaching"),
      quiz: this.model.get("quiz"),
      guesses: this.model.get("_guesses"),
    };
  }

  select(change: Partial<Selection>) {
    const { nodes, attempt, against, follow, opened, ...rest } = { ...this.selection, ...change };
    this.model.set("selected_nodes", nodes);
    this.model.set("selected_attempt", attempt === null ? null : attempt + 1);
    this.model.set("selected_checkpoint", rest.checkpoint);
    this.model.set("compare_to", rest.compareTo);
    this.model.set("show_checkpoints", rest.showCheckpoints);
    this.model.set("show_devices", rest.showDevices);
    this.model.set("show_program", rest.showProgram);
    this.model.set("rerun_device", rest.rerunDevice);
    this.model.set("diff_against", against);
    this.model.set("follow", follow);
    this.model.set("open_folds", opened);
    this.model.set("teaching", rest.teaching);
    this.model.set("quiz", rest.quiz);
    this.model.set("_guesses", rest.guesses);
    if (this.connection !== "gone") this.model.save_changes();
  }

  detail<Kind extends keyof Details>(kind: Kind, number: number) {
    const key = `${kind}/${number}`;
    if (!this.details.has(key)) {
      this.details.set(key, undefined);
      this.ask(key);
    }
    return this.details.get(key) as Details[Kind] | undefined;
  }

  script() {
    return this.fetchText("script");
  }

  async scriptWithInputs() {
    return Uint8Array.from(atob(await this.fetchText("script with inputs")), (c) =>
      c.charCodeAt(0),
    );
  }

  page(values: boolean) {
    return this.fetchText(values ? "page with values" : "page");
  }

  async bugReport() {
    this.send({ name: "explain", report: true });
    await new Promise<void>((resolve, reject) => {
      const stop = this.subscribe(() => {
        if (this.connection === "gone") reject(new Error("The kernel is gone."));
        else if (this.awaitingCommand || this.snapshot.explaining) return;
        resolve();
        stop();
      });
    });
    const report = await this.fetchText("bug_report");
    if (report) return report;
    throw new Error(this.snapshot.explainProblem || "Another command stopped the explanation.");
  }

  graphvizSource() {
    return this.fetchText("graphviz");
  }

  send(command: Command) {
    this.commandsSent = Math.max(this.commandsSent, this.snapshot.commands) + 1;
    this.comm.send({ command });
    this.notify();
  }

  subscribe(listener: () => void) {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  close() {
    clearInterval(this.timer);
    this.comm.close();
  }

  private ask(key: string) {
    try {
      this.comm.send({ ask: key });
    } catch {
      this.setConnection("gone");
    }
  }

  private fetchText(key: string) {
    return new Promise<string>((resolve, reject) => {
      this.waiters.set(key, [...(this.waiters.get(key) ?? []), { resolve, reject }]);
      this.ask(key);
    });
  }

  private receive({ key, value, error }: Answer) {
    if (key === "snapshot") {
      const snapshot = value as Snapshot;
      if (snapshot.revision > this.snapshot.revision) {
        if (snapshot.search !== this.snapshot.search) this.details.clear();
        this.snapshot = snapshot;
      }
    } else if (this.waiters.has(key)) {
      for (const { resolve, reject } of this.waiters.get(key) ?? []) {
        if (error) reject(new Error(error));
        else resolve(value as string);
      }
      this.waiters.delete(key);
    } else if (this.details.get(key) === undefined) {
      this.details.set(key, value);
    }
    this.unansweredPolls = 0;
    this.setConnection("live");
  }

  // Some hosts drop what a background thread sends, but deliver the answer to a question.
  private pollIfWaiting() {
    const working = ["starting", "working", "running", "watching"].includes(this.snapshot.phase);
    const waiting =
      working || this.snapshot.explaining || this.awaitingCommand || this.waiters.size > 0;
    if (!waiting || this.connection !== "live") return;
    if (this.unansweredPolls++ >= POLLS_UNTIL_SILENT) this.setConnection("silent");
    this.ask("snapshot");
  }

  private setConnection(connection: Connection) {
    this.connection = connection;
    this.notify();
  }

  private notify() {
    for (const listener of this.listeners) listener();
  }
}
