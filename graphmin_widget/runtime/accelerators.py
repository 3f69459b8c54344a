"""Helpers for GPUs and other accelerators. They initialize the device, so use them in workers."""

from collections.abc import Iterable
from typing import Any

import torch

from graphmin_widget.case.specs import is_accelerator


def device_of(values: Iterable[Any]) -> str:
    """The first device other than the CPU that holds one of the values, or else "cpu"."""
    tensors = (value for value in values if issubclass(type(value), torch.Tensor))
    return next((str(t.device) for t in tensors if t.device.type != "cpu"), "cpu")


def synchronize(device: str) -> None:
    """Waits for queued kernels, so that their errors are not blamed on later work."""
    if is_accelerator(device):
        torch.accelerator.synchronize(device)


def start(device: str) -> None:
    """Initializes the device by running one kernel to completion."""
    if is_accelerator(device):
        torch.ones(1, device=device).item()


def is_poisoned(device: str) -> bool:
    """True after a device-side assert or a bad address, when every later call would fail."""
    try:
        synchronize(device)
        start(device)
    except torch.OutOfMemoryError:
        return False
    except RuntimeError:
        return True
    return False


def first_error(error: Exception, device: str) -> Exception:
    """A kernel's fault is reported by whichever call comes next, so this asks the device itself."""
    try:
        synchronize(device)
    except RuntimeError as fault:
        return error if str(fault).partition("\n")[0] in str(error) else fault
    return error


def is_this_process_poisoned() -> bool:
    """It never starts a device, so it is safe in the user's process."""
    return torch.cuda.is_initialized() and is_poisoned(f"cuda:{torch.cuda.current_device()}")


def release_memory(device: str) -> int:
    """Frees cached memory for other workers. Returns the peak number of bytes reserved."""
    if not device.startswith("cuda"):
        return 0
    torch.cuda.empty_cache()
    return torch.cuda.max_memory_reserved(device)
