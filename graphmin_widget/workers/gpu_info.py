"""Describes this machine's GPUs without initializing one in this process."""

import contextlib
import functools
import os
import subprocess
import sys
from typing import NamedTuple

import torch

_SECONDS_TO_ANSWER = 30
_ASK_TORCH = """import sys, torch
module = torch.get_device_module(sys.argv[1])
print(*map(module.get_device_name, range(module.device_count())), sep="\\n")"""


class Gpu(NamedTuple):
    uuid: str
    name: str
    free: int  # bytes
    exclusive: bool = False  # only one process can use it at a time


def nvidia_gpus() -> list[Gpu]:
    """Lists the GPUs in torch's order. The list is empty if that order is uncertain."""
    gpus = _ask_nvml() if torch.cuda.device_count() else []
    # NVML lists GPUs in PCI bus order. By default, CUDA puts faster ones first.
    is_bus_order = (
        len({gpu.name for gpu in gpus}) == 1 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    )
    by_number = {str(number): gpu for number, gpu in enumerate(gpus) if is_bus_order}
    visible = []
    for entry in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(by_number)).split(","):
        entry = entry.strip()
        named = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if not (gpu := named[0] if len(named) == 1 else by_number.get(entry)):
            break  # as CUDA does
        visible.append(gpu)
    return visible if len(visible) == torch.cuda.device_count() else []


@functools.cache
def names(kind: str) -> tuple[str, ...]:
    """Returns the device names in torch's order, or nothing if they are unknown."""
    module = getattr(torch, kind, None)
    if not module or not hasattr(module, "get_device_name"):
        return ()
    if getattr(module, "is_initialized", bool)():
        return tuple(map(module.get_device_name, range(module.device_count())))
    if kind == "cuda" and (gpus := nvidia_gpus()):
        return tuple(gpu.name for gpu in gpus)
    found = _output([sys.executable, "-P", "-c", _ASK_TORCH, kind])
    return tuple(found[-module.device_count() :])


def _ask_nvml() -> list[Gpu]:
    """Lists every GPU in PCI bus order, or none if NVML is missing or cannot answer."""
    try:
        import pynvml
    except ImportError:
        return []

    def describe(index: int) -> Gpu:
        handle, free = pynvml.nvmlDeviceGetHandleByIndex(index), 0
        with contextlib.suppress(pynvml.NVMLError):  # GPUs with unified memory do not report it
            free = pynvml.nvmlDeviceGetMemoryInfo(handle).free
        exclusive = pynvml.nvmlDeviceGetComputeMode(handle) != pynvml.NVML_COMPUTEMODE_DEFAULT
        uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        return Gpu(uuid, name, free, exclusive)

    try:
        pynvml.nvmlInit()
        try:
            return [describe(index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def _output(command: list[str]) -> list[str]:
    try:
        return subprocess.check_output(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            timeout=_SECONDS_TO_ANSWER,
        ).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
