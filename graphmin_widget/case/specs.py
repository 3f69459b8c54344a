"""What a value looks like, without its contents."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch

from graphmin_widget.case.structure import leaves

CONSTANT_TYPES = (
    *(bool, int, float, complex, str, bytes, range, type(None), type(...)),
    *(torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format),
)


@dataclass(frozen=True)
class TensorSpec:
    dtype: torch.dtype
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    device: str = "cpu"
    requires_grad: bool = False

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.stride == contiguous_stride(self.shape)

    def __str__(self) -> str:
        name = str(self.dtype).removeprefix("torch.")
        for long, short in (("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c")):
            name = name.replace(long, short)
        return f"{name}{list(self.shape)}"


@dataclass(frozen=True)
class OtherSpec:
    """Any other value. Kind "tensors" holds tensors, and an "object" cannot become an input."""

    kind: Literal["constant", "tensors", "object"]
    text: str

    def __str__(self) -> str:
        return self.text


Spec = TensorSpec | OtherSpec


def is_accelerator(device: str | torch.device) -> bool:
    return str(device).partition(":")[0] not in ("cpu", "meta")


def contiguous_stride(shape: tuple[int, ...]) -> tuple[int, ...]:
    stride, step = [], 1
    for size in reversed(shape):
        stride.append(step)
        step *= max(size, 1)
    return tuple(reversed(stride))


def tensor_spec(tensor: torch.Tensor) -> TensorSpec:
    stride = tensor.stride() if tensor.layout == torch.strided else ()
    shape, device = tuple(tensor.shape), str(tensor.device)
    return TensorSpec(tensor.dtype, shape, stride, device, tensor.requires_grad)


def spec_of(value: Any) -> Spec:
    if isinstance(value, torch.Tensor):
        return OtherSpec("tensors", "nested tensor") if value.is_nested else tensor_spec(value)
    parts = leaves(value)
    if not all(isinstance(part, (torch.Tensor, *CONSTANT_TYPES)) for part in parts):
        return OtherSpec("object", type(value).__name__)
    if not any(isinstance(part, torch.Tensor) for part in parts):
        return OtherSpec("constant", repr(value)[:40])
    shown = [str(spec_of(part)) for part in parts[:3]]
    if len(parts) > 3:
        shown.append("…")
    return OtherSpec("tensors", f"({', '.join(shown)})")


def is_object(spec: Spec | None) -> bool:
    return isinstance(spec, OtherSpec) and spec.kind == "object"


def holds_tensors(spec: Spec | None) -> bool:
    """True also when the spec is unknown, as most nodes make tensors."""
    return not isinstance(spec, OtherSpec) or spec.kind == "tensors"
