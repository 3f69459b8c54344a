"""Builds live tensors and objects from recorded values. `recording` does the reverse."""

from collections.abc import Container
from typing import Any

import torch

from graphmin_widget._torch import dynamo_marks
from graphmin_widget._torch.tensors import negated_view, zero_tensor
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import (
    DynamicInt,
    ObjectValue,
    TensorValue,
    cloned,
    shared_storages,
    tensor_values,
)
from graphmin_widget.system.blobs import Blob

SEED = 0


class Restorer:
    """Makes fresh live objects for one run. Repro scripts build theirs in the same way."""

    def __init__(
        self,
        everything: Any,
        written: Container[str] = (),
        *,
        marks: bool = False,
        widen: Container[TensorValue] = (),
    ) -> None:
        """`written` names the storages that the graph changes in place.

        `marks` adds Dynamo's annotations. The floats among `widen` are restored as float64.
        """
        self._shared = shared_storages(everything)
        self._written, self._marks, self._widen = written, marks, widen
        self._generator = torch.Generator().manual_seed(SEED)
        self._bases: dict[Any, torch.Tensor] = {}
        self.tensors: dict[TensorValue, torch.Tensor] = {}
        self.grad_leaves: dict[TensorValue, torch.Tensor] = {}
        # Random contents are drawn in one order, whichever inputs are asked for first.
        self.restore(
            [value for value in tensor_values(everything) if isinstance(value.content, str)]
        )

    def restore(self, tree: Any) -> Any:
        if torch.is_grad_enabled() and not torch.is_inference_mode_enabled():
            return map_leaves(self._leaf, tree)
        with torch.inference_mode(False), torch.enable_grad():
            return map_leaves(self._leaf, tree)

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, TensorValue):
            if leaf not in self.tensors:
                self.tensors[leaf] = self._tensor(leaf)
            return self.tensors[leaf]
        if isinstance(leaf, DynamicInt):
            return dynamo_marks.dynamic_int(leaf.value) if self._marks else leaf.value
        if isinstance(leaf, ObjectValue):
            if isinstance(leaf.skeleton, torch.Tensor):
                return cloned(leaf.skeleton)
            return leaf.filled_with([self._leaf(value) for value in leaf.tensors])
        return leaf

    def _tensor(self, value: TensorValue) -> torch.Tensor:
        spec = value.spec
        tensor = self._laid_out(value)
        if "neg" in value.flags:
            tensor = negated_view(tensor)
        if "conj" in value.flags:
            tensor = tensor.conj()
        if value.role == "parameter":
            tensor = torch.nn.Parameter(tensor, spec.requires_grad)
        elif spec.requires_grad:
            tensor = tensor.detach().requires_grad_()
        if spec.requires_grad:
            self.grad_leaves[value] = tensor
        if needs_history(value, self._written):
            tensor = with_history(tensor)
        if self._marks:
            _mark(tensor, value)
        return tensor

    def _laid_out(self, value: TensorValue) -> torch.Tensor:
        spec = value.spec
        if "zero" in value.flags:
            return zero_tensor(spec.shape, spec.dtype, spec.device)
        dtype = widened(spec.dtype) if value in self._widen else spec.dtype
        if value.storage_key not in self._bases:
            self._bases[value.storage_key] = self._flat(value).to(spec.device, dtype)
        base = self._bases[value.storage_key]
        if base.dtype != dtype:
            base = base.new_empty(0, dtype=dtype).set_(base.untyped_storage())
        view = base.as_strided(spec.shape, spec.stride, value.offset)
        # Compilers treat views differently, so a tensor that was not a view must not become one.
        return view.data if value.fills_storage and value.storage_key not in self._shared else view

    def _flat(self, value: TensorValue) -> torch.Tensor:
        dtype = value.spec.dtype
        if isinstance(value.content, Blob):
            return flat_tensor(value)
        seeded = {"generator": self._generator} if value.content == "randn" else {}
        make = getattr(torch, value.content)
        size = self._shared.get(value.storage_key, 0) // dtype.itemsize or value.storage_numel
        return make(size, dtype=dtype, device="cpu", **seeded)


class Everything:
    """Pass this as `written` when it is not yet known which storages the graph changes."""

    def __contains__(self, owner: object) -> bool:
        return True


def flat_tensor(value: TensorValue) -> torch.Tensor:
    """All of a recorded value's storage, on the CPU."""
    assert isinstance(value.content, Blob)
    return torch.empty(0, dtype=value.spec.dtype, device="cpu").set_(value.content.storage())


def widened(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def needs_history(value: TensorValue, written: Container[str]) -> bool:
    """Autograd refuses in-place changes to a leaf, so such an input must not be one."""
    return value.spec.requires_grad and value.role == "activation" and value.owner in written


class _Alias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        return grad


def with_history(leaf: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, this keeps the strides, the offset and the aliasing."""
    return _Alias.apply(leaf)


def _mark(tensor: torch.Tensor, value: TensorValue) -> None:
    if value.role == "buffer":
        dynamo_marks.mark_static_address(tensor)
    for dim in value.dynamic_dims:
        dynamo_marks.mark_dynamic(tensor, dim, strict=value.must_stay_dynamic)
