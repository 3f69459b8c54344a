"""The values of inputs and attributes, as immutable data."""

import copy
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.case.structure import leaves
from graphmin_widget.system.blobs import Blob

Fill = Literal["randn", "zeros", "ones"]
COMMON_DTYPES = (torch.float32, torch.int64, torch.bool)
MOST_IN_A_LITERAL = 16  # a script writes out the elements of a tensor this small


@dataclass(frozen=True)
class ExportDim:
    """How one dimension appears in `dynamic_shapes`: as `scale * Dim(name, min, max) + offset`."""

    dim: int
    size: int  # in the user's example
    name: str = "AUTO"  # or "DYNAMIC", or the user's name for it
    min: int | None = None
    max: int | None = None
    scale: int = 1
    offset: int = 0


@dataclass(frozen=True)
class TensorValue:
    spec: TensorSpec
    owner: str  # values with the same owner and content share a storage
    content: Blob | Fill
    offset: int = 0
    role: Literal["plain", "parameter", "buffer", "attribute", "activation"] = "plain"
    flags: tuple[Literal["conj", "neg", "zero"], ...] = ()
    dynamic_dims: tuple[int, ...] = ()
    must_stay_dynamic: bool = False  # the user's own `mark_dynamic`
    export_dims: tuple[ExportDim, ...] = ()  # each counts only while it is in `dynamic_dims`
    is_changed_later: bool = False  # in place, between the forward and the backward pass

    def __hash__(self) -> int:
        return hash((self.owner, self.offset, self.spec.shape))  # hashing every field is slow

    @property
    def storage_key(self) -> tuple[str, Blob | Fill]:
        return self.owner, self.content

    @property
    def storage_numel(self) -> int:
        if isinstance(self.content, Blob):
            return self.content.nbytes // self.spec.dtype.itemsize
        reach = sum(
            (n - 1) * step for n, step in zip(self.spec.shape, self.spec.stride, strict=True)
        )
        return self.offset + reach + 1 if self.spec.numel else 0

    @property
    def fills_storage(self) -> bool:
        return self.spec.is_contiguous and self.storage_numel == self.spec.numel and not self.offset

    def on(self, device: str) -> "TensorValue":
        return replace(self, spec=replace(self.spec, device=device))


@dataclass(frozen=True)
class DynamicInt:
    """An integer that the compiler treats as a symbol."""

    value: int


@dataclass(frozen=True, eq=False)
class ObjectValue:
    """A private copy of any other object. A module's tensors are stored separately."""

    skeleton: Any
    tensors: tuple[TensorValue, ...] = ()

    @property
    def label(self) -> str:
        return type(self.skeleton).__name__

    def filled_with(self, tensors: list[Any]) -> Any:
        return copy.deepcopy(self.skeleton, dict(zip(map(id, self.tensors), tensors, strict=True)))

    def with_tensors(self, tensors: list[TensorValue]) -> "ObjectValue":
        return ObjectValue(self.filled_with(tensors), tuple(tensors))


@dataclass(frozen=True)
class Pending:
    """The value of a cut node, which a worker has yet to record."""


def tensor_values(tree: Any) -> list[TensorValue]:
    held = (value for holder in leaves(tree, ObjectValue) for value in holder.tensors)
    return [*leaves(tree, TensorValue), *held]


def shared_storages(tree: Any) -> dict[tuple[str, Blob | Fill], int]:
    """The storages that several different tensors in `tree` live in, with their sizes in bytes."""
    sizes = defaultdict(list)
    for value in set(tensor_values(tree)):
        sizes[value.storage_key].append(value.storage_numel * value.spec.dtype.itemsize)
    return {key: max(each) for key, each in sizes.items() if len(each) > 1}


def blobs_in(tree: Any) -> set[Blob]:
    return {value.content for value in tensor_values(tree) if isinstance(value.content, Blob)}


def cloned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)
