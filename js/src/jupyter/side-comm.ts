// Messages on a widget's comm wait behind a busy cell. In JupyterLab a second comm can have a
// subshell of its own, so Pause arrives at once. VS Code also lets us open one. Where the host gives
// no kernel, or opening fails, the widget's own comm is used.
import type { PageMessage } from "../types";

interface Comm {
  isDisposed: boolean;
  commsOverSubshells?: string;
  open(data: object): { done: Promise<unknown> };
  send(data: object): void;
  close(): void;
}

export interface Sender {
  widget_manager?: { kernel?: { createComm?(target: string): Comm } };
  get(name: "_comm_target"): string;
  send(message: object): void;
}

/** Sends messages to the widget's Python side over the second comm if it is open. */
export class SideComm {
  private comm?: Comm;

  constructor(private readonly model: Sender) {
    // If this fails, messages use the widget's own comm, which is only slower.
    this.open().catch(() => {});
  }

  send(message: PageMessage) {
    (this.comm && !this.comm.isDisposed ? this.comm : this.model).send(message);
  }

  close() {
    if (this.comm && !this.comm.isDisposed) this.comm.close();
  }

  private async open() {
    const comm = this.model.widget_manager?.kernel?.createComm?.(this.model.get("_comm_target"));
    if (!comm) return;
    await comm.open({}).done;
    comm.commsOverSubshells = "perComm";
    this.comm = comm;
  }
}
