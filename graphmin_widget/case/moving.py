"""Rewrites every mention of a device in a graph and its values."""

import re
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch.operators import factory_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Mode, Node
from graphmin_widget.case.specs import TensorSpec, is_accelerator
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import ObjectValue, TensorValue
from graphmin_widget.system.digest import digest

_ACCELERATORS = ("cuda", "xpu", "mps", "mtia", "hpu")
# Only these calls take a device as a string. Elsewhere "cpu" could be an einsum equation.
_TAKES_A_DEVICE = ("to", "device_put")
_TAKES_A_DEVICE_TYPE = ("autocast", "_enter_autocast", "wrap_with_autocast")
_TENSOR_TYPE = re.compile(r"torch\.(?:(cuda|xpu)\.)?(\w+Tensor)")


def moved_to(case: Case, device: str) -> Case:
    """A copy of `case` on `device`, including the devices that are named inside its graph."""
    if torch.device(case.settings.device) == torch.device(device):
        return case
    move = Move(case.settings.device, device)
    settings = replace(case.settings, device=device, state=move.state(case.settings.state))
    revision = digest(case.revision, device)
    return Case(move.graph(case.graph), move.inputs(case.inputs), settings, revision)


class Move:
    """Moves what is on `old`, or on any accelerator, to `new`. Other CPU tensors stay put."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = torch.device(old), torch.device(new)
        self._kinds = {self._old.type, *_ACCELERATORS}

    def graph(self, graph: Graph) -> Graph:
        return Graph(tuple(map(self._node, graph.nodes)), map_leaves(self._leaf, graph.returns))

    def inputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return map_leaves(lambda leaf: self._leaf(self._name(leaf)), inputs)

    def state(self, state: dict[str, Any]) -> dict[str, Any]:
        old, new = f"autocast_{self._old.type}", f"autocast_{self._autocast(self._old.type)}"
        others = {name: value for name, value in state.items() if name not in (old, new)}
        return others | ({new: state[old]} if old in state else {})

    def _moves(self, device: Any) -> bool:
        if not isinstance(device, str | torch.device):
            return False
        found = re.fullmatch(r"(\w+)(:\d+)?", str(device))
        return bool(found and found[1] in self._kinds)

    def _name(self, leaf: Any) -> Any:
        return str(self._new) if isinstance(leaf, str) and self._moves(leaf) else leaf

    def _name_or_index(self, leaf: Any) -> Any:
        return self._new if type(leaf) is int else self._name(leaf)

    def _autocast(self, kind: Any) -> Any:
        """`meta` has no autocast."""
        return self._new.type if self._moves(kind) and self._new.type != "meta" else kind

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, TensorValue) and self._moves(leaf.spec.device):
            return leaf.on(str(self._new))
        if isinstance(leaf, ObjectValue):
            return self._object(leaf)
        return self._new if isinstance(leaf, torch.device) and self._moves(leaf) else leaf

    def _object(self, value: ObjectValue) -> ObjectValue:
        held = value.skeleton
        if isinstance(held, torch.Tensor):  # sparse, nested or of a subclass
            if not self._moves(held.device):
                return value
            return ObjectValue(held.detach().to(self._new).requires_grad_(held.requires_grad))
        copy = value.with_tensors(list(map(self._leaf, value.tensors)))
        for module in copy.skeleton.modules() if isinstance(held, torch.nn.Module) else ():
            for name, member in vars(module).items():
                if isinstance(member, torch.device):
                    vars(module)[name] = self._leaf(member)
                elif name.endswith("device"):
                    vars(module)[name] = self._name(member)
        return copy

    def _node(self, node: Node) -> Node:
        facts, inner = node.facts, node.subgraph
        if isinstance(facts.spec, TensorSpec) and self._moves(facts.spec.device):
            facts = replace(facts, spec=replace(facts.spec, device=str(self._new)))
        args, kwargs = map_leaves(self._leaf, (node.args, node.kwargs))
        node = replace(
            node,
            args=args,
            kwargs=kwargs,
            attribute=self.graph(inner) if inner else map_leaves(self._leaf, node.attribute),
            modes=tuple(Mode(kind, (self._autocast(a[0]), *a[1:])) for kind, a in node.modes),
            facts=facts,
        )
        if node.op not in ("call_function", "call_method"):
            return node
        return self._unpinned(self._device_specific_call(node) or self._with_arguments(node))

    def _device_specific_call(self, node: Node) -> Node | None:
        """Rewrites a call that is tied to one device, such as `x.cuda()`, or returns None."""
        name, args, kwargs = node.family, node.args, node.kwargs
        is_method = node.op == "call_method" or node.path == f"torch.Tensor.{name}"
        if is_method and name in self._kinds:
            kept = {key: value for key, value in kwargs.items() if key != "device"}
            return replace(
                node, op="call_method", target="to", args=(args[0], self._new), kwargs=kept
            )
        if is_method and name == "type":
            given = args[1] if len(args) > 1 else kwargs.get("dtype")
            found = isinstance(given, str) and _TENSOR_TYPE.fullmatch(given)
            if found and self._moves(found[1] or "cpu") and hasattr(torch, found[2]):
                args = args[0], self._new, getattr(torch, found[2]).dtype
                return replace(node, op="call_method", target="to", args=args, kwargs={})
        if node.path == "torch.device" and self._moves(args[0] if args else kwargs.get("type")):
            return replace(node, args=(str(self._new),), kwargs={})
        if node.path in [f"torch.{kind}.synchronize" for kind in self._kinds]:
            kind = self._new.type if is_accelerator(self._new) else "cpu"
            return replace(node, target=Function(f"torch.{kind}.synchronize"), args=(), kwargs={})
        return None

    def _with_arguments(self, node: Node) -> Node:
        args, kwargs = list(node.args), dict(node.kwargs)
        is_foreign = isinstance(node.target, Function) and node.target.foreign
        if node.family in _TAKES_A_DEVICE_TYPE:
            args[:1] = map(self._autocast, args[:1])
        elif node.family in _TAKES_A_DEVICE or is_foreign:
            args = list(map(self._name, args))
            if node.operator == "to":
                args[1:2] = map(self._name_or_index, args[1:2])
        if "device_type" in kwargs:
            kwargs["device_type"] = self._autocast(kwargs["device_type"])
        if kwargs.get("device") is not None:
            kwargs["device"] = self._name_or_index(kwargs["device"])
        elif self._old.type == "cpu" and not is_foreign and _is_a_factory(node):
            kwargs["device"] = self._new
        return replace(node, args=tuple(args), kwargs=kwargs)

    def _unpinned(self, node: Node) -> Node:
        """Removes pinning, which needs a CPU tensor and an accelerator."""
        if is_accelerator(self._old) and is_accelerator(self._new):
            return node
        if node.family in ("pin_memory", "_pin_memory"):
            clone = Function("torch.ops.aten.clone.default")
            return replace(node, op="call_function", target=clone, args=node.args[:1], kwargs={})
        if node.kwargs.get("pin_memory"):
            return replace(node, kwargs=node.kwargs | {"pin_memory": False})
        return node


def _is_a_factory(node: Node) -> bool:
    """True if it makes a tensor on the CPU unless it is told otherwise."""
    if not node.path.startswith("torch.") or node.path.startswith("torch.Tensor."):
        return False
    if node.path.startswith("torch.ops.") and not node.path.startswith("torch.ops.aten."):
        return False
    if node.family == "normal":
        return len(node.args) > 2 or "size" in node.kwargs
    return node.family in factory_names()
