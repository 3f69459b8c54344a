"""Records live tensors and objects as immutable values. `restoring` does the reverse."""

import copy
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from graphmin_widget._torch import dynamo_marks
from graphmin_widget._torch.functorch import is_wrapped
from graphmin_widget._torch.tensors import is_zero_tensor, parameters_and_buffers, storage_id
from graphmin_widget.case.specs import CONSTANT_TYPES, tensor_spec
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import ObjectValue, TensorValue, cloned
from graphmin_widget.system.blobs import Blob


def is_plain_tensor(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_quantized or is_wrapped(value))
    )


class Owners:
    """Names each storage after the first value that was seen in it."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._seen: list[StorageWeakRef] = []  # these stop addresses from being reused
        self._count: Counter[str] = Counter()

    def of(self, tensor: torch.Tensor, name: str) -> str:
        address = storage_id(tensor)
        if address not in self._names:
            self.assign(tensor, f"{name}.{self._count[name]}" if self._count[name] else name)
            self._count[name] += 1
        return self._names[address]

    def assign(self, tensor: torch.Tensor, owner: str) -> None:
        self._seen.append(StorageWeakRef(tensor.untyped_storage()))
        self._names[self._seen[-1].cdata] = owner


class Recorder:
    """Takes a snapshot of values, keeping their layout, flags and aliasing."""

    def __init__(self, folder: Path | None, owners: Owners | None = None) -> None:
        self._folder = folder
        self._owners = owners or Owners()

    def record(self, tree: Any, name: str) -> Any:
        return map_leaves(lambda leaf: self._leaf(leaf, name), tree)

    def _leaf(self, leaf: Any, name: str) -> Any:
        if is_plain_tensor(leaf):
            return self._tensor(leaf, name)
        if isinstance(leaf, torch.Tensor):
            return ObjectValue(cloned(leaf))
        if isinstance(leaf, CONSTANT_TYPES):
            return leaf
        # Plain attributes are included, since deepcopy refuses tensors that have autograd history.
        modules = leaf.modules() if isinstance(leaf, torch.nn.Module) else ()
        tables = (t for module in modules for t in (parameters_and_buffers(module), vars(module)))
        state: list[Any] = [member for table in tables for member in table.values()]
        tensors = {id(t): self._tensor(t, name) for t in state if is_plain_tensor(t)}
        return ObjectValue(copy.deepcopy(leaf, dict(tensors)), tuple(tensors.values()))

    def _tensor(self, tensor: torch.Tensor, name: str) -> TensorValue:
        if is_zero_tensor(tensor):
            return TensorValue(tensor_spec(tensor), name, "zeros", flags=("zero",))
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        dynamic_dims, is_strict = dynamo_marks.marked_dims(tensor)
        flags: list[Literal["conj", "neg"]] = []
        if tensor.is_conj():
            flags.append("conj")
        if tensor.is_neg():
            flags.append("neg")
        return TensorValue(
            tensor_spec(tensor),
            self._owners.of(tensor, name),
            "zeros" if tensor.is_meta else Blob.of(tensor.untyped_storage(), self._folder),
            int(tensor.storage_offset()),
            "parameter" if is_parameter else "plain" if tensor.is_leaf else "activation",
            tuple(flags),
            dynamic_dims,
            is_strict,
        )
