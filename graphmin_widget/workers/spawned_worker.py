"""The loop of a long-lived worker. This module runs inside it."""

import os
import pickle
import queue
import shutil
import sys
import threading
from pathlib import Path

import torch

from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.system import processes
from graphmin_widget.workers import mailbox, warmup

NO_CONTEXT = 216  # the exit status if the device cannot be started


def main() -> None:
    folder, device = Path(sys.argv[1]), sys.argv[2]
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    output = os.dup(2)
    os.dup2(output, 1)
    if sys.platform != "win32":  # a fork that kept it open would hide this worker's death
        os.register_at_fork(after_in_child=answers.close)
    # Jobs must not read the pipe, and on Windows a read that waits on stdin blocks loading a DLL.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests, folder), daemon=True).start()
    processes.adopt_orphans()
    warmup.import_compiler()
    if backend := (folder / "warm").read_text():
        warmup.warm(backend)
    if setup := pickle.loads((folder / "setup").read_bytes()):
        global_state.run_setup(setup)
    try:
        accelerators.start(device)  # so that a startup error is not blamed on a candidate
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        os._exit(NO_CONTEXT)
    while True:
        answers.write(b"%d\n" % accelerators.release_memory(device))
        name, device = requests.get().split()
        for stream in (1, 2):  # an earlier job may have closed or redirected them
            os.dup2(output, stream)
        with processes.killed_afterwards():
            saw_a_fault = mailbox.work(folder / name)
        if saw_a_fault or accelerators.is_poisoned(device):
            processes.kill_descendants(os.getpid())
            os._exit(0)
        torch.compiler.reset()


def _listen(pipe: int, requests: "queue.SimpleQueue[str]", folder: Path) -> None:
    """The pipe closes when the parent dies, which ends even a job that hangs."""
    with os.fdopen(pipe) as lines:
        for line in lines:
            requests.put(line)
    processes.kill_descendants(os.getpid())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
