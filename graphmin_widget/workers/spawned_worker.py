"""The loop of a long-lived worker. This module runs inside it."""

import os
import pickle
import queue
import shutil
import sys
import threading
from pathlib import Path

import psutil
import torch

from graphmin_widget.case import ambient
from graphmin_widget.workers import mailbox, warmth


def main() -> None:
    folder = Path(sys.argv[1])
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, folder), daemon=True).start()
    warmth.import_compiler()
    if setup := pickle.loads((folder / "setup").read_bytes()):
        ambient.run_setup(setup)
    while True:
        answers.write(b"\n")
        name, device = requests.get().split()
        mailbox.work(folder / name)
        torch._dynamo.reset()
        if _is_poisoned(device):
            os._exit(0)


def _listen(requests: "queue.SimpleQueue[str]", folder: Path) -> None:
    """The pipe closes when the parent dies, which ends even a job that hangs."""
    with os.fdopen(os.dup(0)) as lines:
        for line in lines:
            requests.put(line)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _is_poisoned(device: str) -> bool:
    """After a device-side assert, every later call on that device fails."""
    try:
        if device not in ("cpu", "meta"):
            torch.ones(1, device=device).item()
    except RuntimeError:
        return True
    return False
