"""Traces a module that is to be exported, keeping each tensor's role and how sizes are computed."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import export_specs
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.traced_numbers import Traced, traced
from graphmin_widget.capturing.tracer import Calling, Tracer
from graphmin_widget.case.from_fx import from_fx
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Node, Ref, fresh_name
from graphmin_widget.case.literals import identifier
from graphmin_widget.case.values import ExportDim, TensorValue
from graphmin_widget.checks.report import Emit


class ExportTracer(Tracer):
    def __init__(
        self, call: Call, folder: Path | None, emit: Emit, watch: Callable[[Any], None]
    ) -> None:
        super().__init__(folder, emit, watch, call.settings.device)
        self._call, self._state = call, _state_of(call.model)
        self._inputs = {id(tensor): (name, dims) for name, tensor, dims in _inputs_of(call)}
        self._has_dynamic_sizes = any(dims for _, dims in self._inputs.values())
        modules = call.model.named_modules() if isinstance(call.model, torch.nn.Module) else ()
        self._paths = {id(module): path for path, module in modules}

    def run(self) -> tuple[Ref, ...]:
        """Calls the model, and returns the tensors in its result."""
        call = self._call
        with self:
            result = call.model(*call.args, **call.kwargs)
            after = {path: tensor for path, tensor, _ in _state_of(call.model).values()}
            for path, old, role in self._state.values():
                # Export takes a buffer that is given a new tensor to be changed in place.
                if role == "buffer" and (new := after.get(path, old)) is not old:
                    old.detach().copy_(new.detach())
        return tuple(self._argument(v) for v in tree_leaves(result) if isinstance(v, torch.Tensor))

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = super().__torch_function__(function, types, args, kwargs)
        name = getattr(function, "__name__", "")
        if name == "item":
            return traced(result, name, self._argument(args[0]))
        if not (self._has_dynamic_sizes and args and isinstance(args[0], torch.Tensor)):
            return result
        ref = self._argument(args[0])
        if isinstance(result, torch.Size):
            return torch.Size([traced(size, "size", ref, dim) for dim, size in enumerate(result)])
        if name in ("size", "numel", "sym_size", "int") and type(result) is int:
            method = "numel" if name == "numel" else "size"
            return traced(result, method, ref, *args[1:], *(kwargs or {}).values())
        return result

    def _argument(self, leaf: Any) -> Any:
        if isinstance(leaf, Traced):
            return leaf.ref(self._add_number)
        if isinstance(leaf, torch.Size) and any(isinstance(size, Traced) for size in leaf):
            return tuple(map(self._argument, leaf))
        if isinstance(leaf, fx.GraphModule):  # a branch of `cond`, or the like
            name = fresh_name("subgraph", self._taken)
            body = from_fx(leaf, self._recorder)
            self._emit(Calling(Node(name, "get_attr", name, attribute=body)))
            return Ref(name)
        return super()._argument(leaf)

    def _add_number(self, target: Any, args: tuple[Any, ...]) -> Ref:
        is_method = isinstance(target, str)
        name = fresh_name(f"{target if is_method else target.__name__}_0", self._taken)
        node = Node(name, "call_method", target, args, facts=replace(self._facts(), symbolic=True))
        if not is_method:
            node = replace(node, op="call_function", target=Function.of(target))
        self._emit(Calling(node))
        return Ref(name)

    def _facts(self) -> Facts:
        frame = inspect.currentframe()
        while frame and id(_self_of(frame)) not in self._paths:
            frame = frame.f_back
        return replace(super()._facts(), module=self._paths[id(_self_of(frame))] if frame else "")

    def _record(self, tensor: torch.Tensor) -> tuple[str, Any]:
        role: Any
        path, _, role = self._state.get(id(tensor), ("constant", None, "attribute"))
        path, dims = self._inputs.get(id(tensor), (path, None))
        name = fresh_name(identifier(path), self._taken)
        value = self._recorder.record(tensor, name)
        if not isinstance(value, TensorValue):
            return name, value
        if dims is None:
            return name, value if value.role == "parameter" else replace(value, role=role)
        indices = tuple(each.dim for each in dims)
        return name, replace(value, role="plain", dynamic_dims=indices, export_dims=dims)


def _self_of(frame: Any) -> Any:
    return frame.f_locals.get("self") if frame.f_code.co_name == "forward" else None


def _state_of(model: Any) -> dict[int, tuple[str, torch.Tensor, Any]]:
    if not isinstance(model, torch.nn.Module):
        return {}
    attributes = [
        (f"{path}.{name}".lstrip("."), value)
        for path, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor)
    ]
    groups = {
        "attribute": attributes,
        "buffer": model.named_buffers(),
        "parameter": model.named_parameters(),
    }
    return {id(t): (path, t, role) for role, group in groups.items() for path, t in group}


def _inputs_of(call: Call) -> Iterator[tuple[str, torch.Tensor, tuple[ExportDim, ...]]]:
    try:
        signature = inspect.signature(getattr(call.model, "forward", call.model))
        named = dict(signature.bind(*call.args, **call.kwargs).arguments)
        for name, parameter in signature.parameters.items():
            named |= named.pop(name, {}) if parameter.kind is parameter.VAR_KEYWORD else {}
    except (TypeError, ValueError):
        named = {f"x{index}": value for index, value in enumerate(call.args)} | call.kwargs
    shapes = export_specs.per_argument(call.dynamic_shapes, call.model, call.args, call.kwargs)
    for index, (name, value) in enumerate(named.items()):
        yield from _tensors_in(name, value, _part(shapes, name, index))


def _tensors_in(name: str, value: Any, shape: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        given = shape.items() if isinstance(shape, dict) else enumerate(shape or ())
        found = ((dim % value.dim(), export_specs.fields_of(each)) for dim, each in given)
        dims = tuple(ExportDim(d, value.size(d), **fields) for d, fields in found if fields)
        yield name, value, dims
        return
    if isinstance(value, dict):
        members = list(value.items())
    else:
        children = value if isinstance(value, list | tuple) else tree_leaves(value)
        members = [(index, child) for index, child in enumerate(children) if child is not value]
    for index, (key, member) in enumerate(members):
        yield from _tensors_in(f"{name}_{key}", member, _part(shape, key, index))


def _part(shapes: Any, key: Any, index: int) -> Any:
    if isinstance(shapes, dict):
        return shapes.get(key)
    return shapes[index] if shapes and index < len(shapes) else None
