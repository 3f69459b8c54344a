"""The lines of a script that make its inputs, exactly as `Restorer` makes them."""

from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import layer_state
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import fresh_name
from graphmin_widget.case.literals import Printer, quoted
from graphmin_widget.case.restoring import SEED, Restorer, flat_tensor, needs_history
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import (
    MOST_IN_A_LITERAL,
    DynamicInt,
    ObjectValue,
    TensorValue,
    shared_storages,
    tensor_values,
)
from graphmin_widget.repro.repro_data import ReproData
from graphmin_widget.system.blobs import Blob

_WIDTH = 94


class InputWriter:
    def __init__(
        self, case: Case, printer: Printer, data: ReproData, device: str | None, marks: bool
    ) -> None:
        """`device` is the expression for the case's device. `marks` adds Dynamo's annotations."""
        self._marks = marks
        self._case, self._print, self._data, self._device = case, printer, data, device
        values = tensor_values(case.values)
        self._shared = shared_storages(values)
        self._names: dict[Any, str] = {}  # of tensors and storages already made
        self.grad_leaves: dict[TensorValue, str] = {}
        is_seeded = any(value.content == "randn" for value in values)
        self.lines = [f"torch.manual_seed({SEED})"] if is_seeded else []

    def assign(self, name: str, value: Any) -> None:
        if isinstance(value, TensorValue) and value not in self._names:
            self._tensor(name, value)
        elif isinstance(value, ObjectValue):
            self._object(name, value)
        else:
            self.lines.append(f"{name} = {self._print(value, lambda leaf: self._part(name, leaf))}")

    def _part(self, name: str, leaf: Any) -> str | None:
        if isinstance(leaf, DynamicInt):
            self._print.imports.add("torch.fx.experimental.sym_node")
            return f"torch.fx.experimental.sym_node.DynamicInt({leaf.value})"
        if not isinstance(leaf, TensorValue | ObjectValue):
            return None
        if leaf not in self._names:
            self.assign(fresh_name(name, self._print.taken), leaf)
        return self._names[leaf]

    def _tensor(self, name: str, value: TensorValue) -> None:
        text = self._laid_out(name, value)
        if "neg" in value.flags:
            text = f"torch._neg_view({text})"
        if "conj" in value.flags:
            text += ".conj()"
        if value.role == "parameter":
            frozen = "" if value.spec.requires_grad else ", requires_grad=False"
            text = f"torch.nn.Parameter({text}{frozen})"
        elif value.spec.requires_grad:
            text += ".requires_grad_()"
        self._names[value] = self.grad_leaves[value] = name
        if needs_history(value, self._case.written):
            leaf = self.grad_leaves[value] = fresh_name(f"{name}_leaf", self._print.taken)
            self.lines.append(f"{leaf} = {text}")
            text = f"{leaf}.clone()"
        self.lines += _wrapped(f"{name} = {text}")
        if self._marks:
            if value.role == "buffer":
                self.lines.append(f"torch._dynamo.mark_static_address({name}, guard=False)")
            mark = "mark_dynamic" if value.must_stay_dynamic else "maybe_mark_dynamic"
            self.lines += [f"torch._dynamo.{mark}({name}, {dim})" for dim in value.dynamic_dims]

    def _laid_out(self, name: str, value: TensorValue) -> str:
        spec = value.spec
        if "zero" in value.flags:
            device = f", device={quoted(spec.device)}" if spec.device != "cpu" else ""
            return f"torch._efficientzerotensor({spec.shape}, dtype={spec.dtype}{device})"
        is_shared = value.storage_key in self._shared
        if value.fills_storage and not is_shared:
            return self._storage(name, value, spec.shape)
        if value.storage_key in self._names:
            base, dtype = self._names[value.storage_key], self._names[value.storage_key, "dtype"]
            if dtype != str(spec.dtype):
                base += f".view({spec.dtype})"
        else:
            size = self._shared.get(value.storage_key, 0) // spec.dtype.itemsize
            base = self._storage(name, value, (size or value.storage_numel,))
        if is_shared and value.storage_key not in self._names:
            variable = self._names[value.storage_key] = fresh_name("storage", self._print.taken)
            self._names[value.storage_key, "dtype"] = str(spec.dtype)
            self.lines.append(f"{variable} = {base}")
            base = variable
        offset = f", {value.offset}" if value.offset else ""
        return f"{base}.as_strided({spec.shape}, {spec.stride}{offset})"

    def _storage(self, name: str, value: TensorValue, shape: tuple[int, ...]) -> str:
        spec, default = value.spec, self._case.settings.state.get("default_dtype", torch.float32)
        dtype = f", dtype={spec.dtype}" if spec.dtype != default else ""
        if not isinstance(value.content, Blob):
            text = f"torch.{value.content}({', '.join(map(str, shape)) or '()'}{dtype})"
        elif not value.storage_numel:
            text = f"torch.empty({shape}{dtype})"
        elif value.storage_numel <= MOST_IN_A_LITERAL:
            if spec.dtype in (torch.int64, torch.bool):
                dtype = ""
            text = f"torch.tensor({self._print(_shortest(flat_tensor(value).view(shape)))}{dtype})"
        else:
            flat = self._data.flat_tensor(name, value)
            text = f"{flat}.clone()" if len(shape) == 1 else f"{flat}.view({shape}).clone()"
        if spec.device == self._case.settings.device and self._device:
            return f"{text}.to({self._device})"
        return text if spec.device == "cpu" else f"{text}.to({quoted(spec.device)})"

    def _object(self, name: str, value: ObjectValue) -> None:
        self._names[value] = name
        constructor = _constructor(value)
        if constructor is None:
            device, moving = self._case.settings.device, ""
            if device != "cpu" and _can_be_moved_to(device, value):
                # Saving it from the device would start that device in this process.
                value = value.with_tensors([tensor.on("cpu") for tensor in value.tensors])
                moving = f".to({self._device or quoted(device)})"
            self.lines.append(f"{name} = {self._data.object(name, value)}{moving}")
            return
        module = value.skeleton
        self.lines.append(f"{name} = {constructor}{'' if module.training else '.eval()'}")
        for key, tensor in layer_state.own_tensors(module).items():
            if tensor is not None:
                self.lines.append(f"{name}.{key} = {self._part(f'{name}_{key}', tensor)}")


def _can_be_moved_to(device: str, value: ObjectValue) -> bool:
    """True for a module that `.to(device)` would put back as it is."""
    if not isinstance(value.skeleton, torch.nn.Module) or shared_storages(value):
        return False
    tables = map(layer_state.own_tensors, value.skeleton.modules())
    registered = {member for table in tables for member in table.values()}
    return all(t in registered and t.spec.device == device for t in value.tensors)


def _wrapped(statement: str) -> list[str]:
    """Wraps the statement after commas, which are all inside brackets."""
    first, *pieces = statement.split(", ")
    lines = [first]
    for piece in pieces:
        if len(lines[-1]) + len(piece) < _WIDTH:
            lines[-1] += f", {piece}"
        else:
            lines[-1:] = [f"{lines[-1]},", f"    {piece}"]
    return lines


def _constructor(value: ObjectValue) -> str | None:
    if not isinstance(value.skeleton, torch.nn.Module):
        return None
    on_meta = [replace(t.on("meta"), content="zeros") for t in value.tensors]
    return layer_state.constructor(Restorer(()).restore(value.with_tensors(on_meta)))


def _shortest(tensor: torch.Tensor) -> Any:
    """The elements, each with the fewest digits that give it back exactly."""

    def short(number: Any) -> Any:
        if not isinstance(number, float):
            return number
        rounded = (float(f"{number:.{digits}g}") for digits in range(1, 18))
        exact = (
            r for r in rounded if torch.tensor(r, dtype=tensor.dtype, device="cpu").item() == number
        )
        return next(exact, number)

    return map_leaves(short, tensor.tolist())
