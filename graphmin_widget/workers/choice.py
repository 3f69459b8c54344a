"""Picks the kind and number of workers."""

import os
import sys

import psutil
import torch

from graphmin_widget.case.specs import is_accelerator
from graphmin_widget.errors import GraphminError
from graphmin_widget.workers import devices, gpu_info
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.in_process import InProcess
from graphmin_widget.workers.placement import Placement
from graphmin_widget.workers.pool import Pool, Setup
from graphmin_widget.workers.spawned import Spawned

# Each extra worker tests a candidate further ahead, whose result is less likely to be needed.
MOST_WORKERS = 4
_MEMORY_PER_WORKER = 1 << 30


def pool_for(
    workers: int | None, device: str, setup: Setup, needs_gpu: bool = False, turn: int = 0
) -> Pool:
    """Set `needs_gpu` when the case is on the CPU but its code uses a GPU anyway."""
    if workers == 0:
        return InProcess()
    if not is_accelerator(device):
        return (Forked if _may_fork() and not needs_gpu else Spawned)(
            workers or _affordable(), setup
        )
    kind, _, number = device.partition(":")
    visible, index = gpu_info.nvidia_gpus() if kind == "cuda" else [], int(number or 0)
    if index >= len(visible):  # free memory is unknown, and each worker copies the case
        return Spawned(workers or 1, setup, device)
    placement = Placement(visible, index, fixed=workers is not None, turn=turn)
    return Spawned(workers or _affordable(), setup, device, placement)


def _may_fork() -> bool:
    method = os.environ.get("GRAPHMIN_START_METHOD", "")
    if method not in ("", "spawn"):
        raise GraphminError(f"GRAPHMIN_START_METHOD is {method!r}. Set it to spawn, or unset it.")
    can_hide = not torch.version.hip and all(
        name.startswith(("cpu", "cuda")) for name in devices.present()
    )
    return sys.platform == "linux" and not method and can_hide


def _affordable() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _MEMORY_PER_WORKER, MOST_WORKERS))
