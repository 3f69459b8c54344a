"""Picks the kind and number of workers."""

import os
import sys

import psutil

from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.in_process import InProcess
from graphmin_widget.workers.pool import Pool, Setup
from graphmin_widget.workers.spawned import Spawned

# Each extra worker guesses one verdict further ahead, and is that much less likely to be of use.
MOST_WORKERS = 4
_MEMORY_PER_WORKER = 1 << 30


def pool_for(workers: int | None, device: str, setup: Setup) -> Pool:
    if workers == 0:
        return InProcess()
    if device not in ("cpu", "meta"):  # each worker holds its own copy of the case on the device
        return Spawned(workers or 1, setup)
    return (Forked if sys.platform == "linux" else Spawned)(workers or _affordable(), setup)


def _affordable() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _MEMORY_PER_WORKER, MOST_WORKERS))
