"""The devices of this machine, and their names."""

import torch

from graphmin_widget.errors import GraphminError
from graphmin_widget.workers import gpu_info


def present() -> list[str]:
    """Counts accelerators without starting one."""
    counts = {kind: getattr(torch, kind).device_count() for kind in ("cuda", "xpu", "mps")}
    # A vendor's plug-in takes the place of torch's own accelerator here.
    if accelerator := torch.accelerator.current_accelerator():
        counts[accelerator.type] = torch.accelerator.device_count()
    return ["cpu", *(f"{kind}:{index}" for kind, count in counts.items() for index in range(count))]


def full_name(device: str | torch.device) -> str | None:
    """Returns a name such as "cuda:0", or None if the device is not present."""
    name = str(device).removesuffix(":0")
    return next((known for known in (*present(), "meta") if name == known.removesuffix(":0")), None)


def checked(device: str | torch.device) -> str:
    """The full name of `device`, which must be present."""
    if name := full_name(device):
        return name
    raise GraphminError(
        f"There is no device {str(device)!r} here. To move the graph, set device to one of: "
        f"{', '.join(present())}."
    )


def label(device: str) -> str:
    """Returns a label such as "cuda:0 (H100)", with the GPU's name if it is known."""
    kind, _, index = device.partition(":")
    name = dict(enumerate(gpu_info.names(kind))).get(int(index)) if index else None
    return f"{device} ({name})" if name else device
