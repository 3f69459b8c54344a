// Messages on a widget's comm wait behind a busy cell. In JupyterLab a second comm can have a
// subshell of its own, so Pause arrives at once. VS Code also lets us open one. Where the host gives
// no kernel, or opening fails, the widget's own comm is used.
import type { PageMessage } from "../types";

interface Comm {
  isDisposed: boolean;
  commsOverSubshells?: string;
  subshellId?: string | null;
  open(data: object): { done: Promise<unknown> };
  send(data: object): void;
  close(): void;
}

export interface Sender {
  widget_manager?: { kernel?: { createComm?(target: string): Comm; supportsSubshells?: boolean } };
  get(name: "_comm_target"): string;
  send(message: object): void;
}

const LONGEST_OPENING_MS = 3000;
const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Sends messages to the widget's Python side over the second comm if it is open. */
export class SideComm {
  private comm?: Comm;
  /** What was sent while it opens. On the widget's own comm, that would wait for the cell. */
  private waiting?: PageMessage[] = [];

  constructor(private readonly model: Sender) {
    // If this fails, messages use the widget's own comm, which is only slower.
    Promise.race([this.open().catch(() => {}), pause(LONGEST_OPENING_MS)]).then(() => {
      const { waiting } = this;
      this.waiting = undefined;
      for (const message of waiting ?? []) this.send(message);
    });
  }

  send(message: PageMessage) {
    if (this.waiting) return void this.waiting.push(message);
    (this.comm && !this.comm.isDisposed ? this.comm : this.model).send(message);
  }

  close() {
    if (this.comm && !this.comm.isDisposed) this.comm.close();
  }

  private async open() {
    const kernel = this.model.widget_manager?.kernel;
    const comm = kernel?.createComm?.(this.model.get("_comm_target"));
    if (!comm) return;
    // The subshell comes first, since the cell that shows the widget may still be running.
    const shared = comm.subshellId;
    comm.commsOverSubshells = "perComm";
    const isStarting = () => kernel?.supportsSubshells && (comm.subshellId ?? shared) === shared;
    for (let looks = 0; looks < 50 && isStarting(); looks++) await pause(20);
    await comm.open({}).done;
    this.comm = comm;
  }
}
