"""Decodes the parts of a `.pt2` archive that only torch knows how to read."""

from typing import Any

import torch


def enum_value(kind: str, number: int) -> Any:
    """Returns the "DTYPE", "LAYOUT" or "MEMORY_FORMAT" that an archive stores as `number`."""
    from torch._export.serde import serialize  # slow to import

    return getattr(serialize, f"_SERIALIZE_TO_TORCH_{kind}")[number]


def unpickle_script_object(content: bytes) -> Any:
    """Loads a TorchScript object. This can run code, so the archive must be trusted."""
    return torch._C._pickle_load_obj(content)
