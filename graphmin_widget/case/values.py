"""Values as immutable data: `Recorder` takes them from live objects, `Restorer` gives them back."""

import copy
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from graphmin_widget.case.blobs import Blob
from graphmin_widget.case.specs import CONSTANT_TYPES, TensorSpec, tensor_spec
from graphmin_widget.case.structure import leaves, map_leaves

SEED = 0
Fill = Literal["randn", "rand", "zeros", "ones"]


@dataclass(frozen=True)
class TensorValue:
    spec: TensorSpec
    owner: str  # values with the same owner and content share a storage
    content: Blob | Fill
    offset: int = 0
    role: Literal["plain", "parameter", "buffer"] = "plain"
    flags: tuple[Literal["conj", "neg", "zero"], ...] = ()
    dynamic_dims: tuple[int, ...] = ()
    must_stay_dynamic: bool = False  # the user's own `mark_dynamic`

    @property
    def storage_key(self) -> tuple[str, Blob | Fill]:
        return self.owner, self.content

    @property
    def storage_numel(self) -> int:
        if isinstance(self.content, Blob):
            return self.content.nbytes // self.spec.dtype.itemsize
        reach = sum((n - 1) * step for n, step in zip(self.spec.shape, self.spec.stride, strict=True))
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
    """A private copy of any other object. A module's tensors are kept apart, as values."""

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


def is_plain_tensor(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_quantized)
    )


class Owners:
    """Names each storage after the first value that was seen in it."""

    def __init__(self) -> None:
        self._names: dict[StorageWeakRef, str] = {}
        self._count: Counter[str] = Counter()

    def of(self, tensor: torch.Tensor, name: str) -> str:
        key = StorageWeakRef(tensor.untyped_storage())
        if key not in self._names:
            self._names[key] = f"{name}.{self._count[name]}" if self._count[name] else name
            self._count[name] += 1
        return self._names[key]

    def assign(self, tensor: torch.Tensor, owner: str) -> None:
        self._names[StorageWeakRef(tensor.untyped_storage())] = owner


class Recorder:
    """Takes values as they are now, keeping layout, flags and aliasing."""

    def __init__(self, folder: Path | None, owners: Owners | None = None) -> None:
        self._folder = folder
        self._owners = owners or Owners()

    def record(self, tree: Any, name: str) -> Any:
        return map_leaves(lambda leaf: self._leaf(leaf, name), tree)

    def _leaf(self, leaf: Any, name: str) -> Any:
        if is_plain_tensor(leaf):
            return self._tensor(leaf, name)
        if isinstance(leaf, torch.Tensor):
            return ObjectValue(_clone(leaf))
        if isinstance(leaf, CONSTANT_TYPES):
            return leaf
        state = [*leaf.parameters(), *leaf.buffers()] if isinstance(leaf, torch.nn.Module) else []
        tensors = {id(t): self._tensor(t, name) for t in state if is_plain_tensor(t)}
        return ObjectValue(copy.deepcopy(leaf, dict(tensors)), tuple(tensors.values()))

    def _tensor(self, tensor: torch.Tensor, name: str) -> TensorValue:
        if tensor._is_zerotensor():
            return TensorValue(tensor_spec(tensor), name, "zeros", flags=("zero",))
        strict_dims = tuple(sorted(getattr(tensor, "_dynamo_dynamic_indices", ())))
        weak_dims = tuple(sorted(getattr(tensor, "_dynamo_weak_dynamic_indices", ())))
        return TensorValue(
            tensor_spec(tensor),
            self._owners.of(tensor, name),
            "zeros" if tensor.is_meta else Blob.of(tensor.untyped_storage(), self._folder),
            int(tensor.storage_offset()),
            "parameter" if isinstance(tensor, torch.nn.Parameter) else "plain",
            ("conj",) * tensor.is_conj() + ("neg",) * tensor.is_neg(),  # type: ignore[arg-type]
            strict_dims or weak_dims,
            bool(strict_dims),
        )


class Restorer:
    """Makes fresh live objects for one run. Repro scripts build theirs in the same way."""

    def __init__(self, everything: Any, written: Collection[str] = (), marks: bool = False) -> None:
        """`written` owns storages that the graph changes. `marks` adds Dynamo's annotations."""
        self._sharers = Counter(value.storage_key for value in set(tensor_values(everything)))
        self._written, self._marks = written, marks
        self._generator = torch.Generator().manual_seed(SEED)
        self._bases: dict[Any, torch.Tensor] = {}
        self.tensors: dict[TensorValue, torch.Tensor] = {}
        self.grad_leaves: list[tuple[str, torch.Tensor]] = []

    def restore(self, tree: Any) -> Any:
        with torch.inference_mode(False), torch.enable_grad():
            return map_leaves(self._leaf, tree)

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, TensorValue):
            if leaf not in self.tensors:
                self.tensors[leaf] = self._tensor(leaf)
            return self.tensors[leaf]
        if isinstance(leaf, DynamicInt):
            return dynamic_int(leaf.value) if self._marks else leaf.value
        if isinstance(leaf, ObjectValue):
            if isinstance(leaf.skeleton, torch.Tensor):
                return _clone(leaf.skeleton)
            return leaf.filled_with([self._leaf(value) for value in leaf.tensors])
        return leaf

    def _tensor(self, value: TensorValue) -> torch.Tensor:
        spec = value.spec
        tensor = self._laid_out(value)
        if "neg" in value.flags:
            tensor = torch._neg_view(tensor)
        if "conj" in value.flags:
            tensor = tensor.conj()
        if value.role == "parameter":
            tensor = torch.nn.Parameter(tensor, spec.requires_grad)
        elif spec.requires_grad:
            tensor = tensor.detach().requires_grad_()
        if spec.requires_grad:
            self.grad_leaves.append((value.owner, tensor))
        if needs_history(value, self._written):
            tensor = _with_history(tensor)
        if self._marks:
            _mark(tensor, value)
        return tensor

    def _laid_out(self, value: TensorValue) -> torch.Tensor:
        spec = value.spec
        if "zero" in value.flags:
            return torch._efficientzerotensor(spec.shape, dtype=spec.dtype, device=spec.device)
        if value.storage_key not in self._bases:
            self._bases[value.storage_key] = self._flat(value).to(spec.device)
        base = self._bases[value.storage_key]
        if base.dtype != spec.dtype:
            base = base.new_empty(0, dtype=spec.dtype).set_(base.untyped_storage())
        view = base.as_strided(spec.shape, spec.stride, value.offset)
        # Compilers treat views apart, so a tensor that owned its storage must not come back as one.
        return view.data if value.fills_storage and self._sharers[value.storage_key] < 2 else view

    def _flat(self, value: TensorValue) -> torch.Tensor:
        dtype = value.spec.dtype
        if isinstance(value.content, Blob):
            return torch.empty(0, dtype=dtype, device="cpu").set_(value.content.storage())
        seeded = {"generator": self._generator} if value.content.startswith("rand") else {}
        make = getattr(torch, value.content)
        return make(value.storage_numel, dtype=dtype, device="cpu", **seeded)


def needs_history(value: TensorValue, written: Collection[str]) -> bool:
    """Autograd refuses in-place changes to a leaf, so such an input must not be one."""
    return value.spec.requires_grad and value.role == "plain" and value.owner in written


class _Alias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        return grad


def _with_history(leaf: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, this keeps the strides, the offset and the aliasing."""
    return _Alias.apply(leaf)


def _clone(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _mark(tensor: torch.Tensor, value: TensorValue) -> None:
    if value.role == "buffer":
        torch._dynamo.mark_static_address(tensor, guard=False)
    for dim in value.dynamic_dims:
        if value.must_stay_dynamic:
            torch._dynamo.mark_dynamic(tensor, dim)
        else:
            torch._dynamo.maybe_mark_dynamic(tensor, dim)


def dynamic_int(value: int) -> int:
    from torch.fx.experimental import sym_node

    return sym_node.DynamicInt(value)
