"""Working with a device that runs on its own. These start it, so they are for workers."""

import torch

from graphmin_widget.case.specs import is_accelerator


def synchronize(device: str) -> None:
    """Raises the error of any kernel still queued, which would otherwise land on later work."""
    if is_accelerator(device):
        torch.accelerator.synchronize(device)


def start(device: str) -> None:
    """Runs one kernel to its end."""
    if is_accelerator(device):
        torch.ones(1, device=device).item()


def is_poisoned(device: str) -> bool:
    """After a device-side assert or a bad address, every later call in the process fails."""
    try:
        synchronize(device)
        start(device)
    except torch.OutOfMemoryError:
        return False
    except RuntimeError:
        return True
    return False


def release_memory(device: str) -> int:
    """Hands cached memory back, for other workers. Gives the most bytes that were ever held."""
    if not device.startswith("cuda"):
        return 0
    torch.cuda.empty_cache()
    return torch.cuda.max_memory_reserved(device)
