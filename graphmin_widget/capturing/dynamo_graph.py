"""Turns a graph from Dynamo into one that Dynamo can trace again, with readable names."""

import builtins
import keyword
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import dynamo_nodes
from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import from_fx
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name, substitute
from graphmin_widget.case.modes import fold_modes
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.values import DynamicInt, TensorValue

_NAME_CLUTTER = re.compile(r"^[lg]_(self_|fn_)?|(?<![a-z0-9])(modules|parameters|buffers)_|_+$")
_RESERVED = (*dir(builtins), *keyword.kwlist, "self", "torch", "inf", "nan", "device")


class DynamoGraph:
    """Create this inside the backend, while the nodes still have their fake values."""

    def __init__(self, module: fx.GraphModule, folder: Path | None = None) -> None:
        graph = fold_modes(from_fx(module, Recorder(folder)), torch.is_grad_enabled())
        self.arguments = graph.placeholders
        nodes = module.graph.nodes
        self._fakes = {node.name: dynamo_nodes.fake_value(node) for node in nodes}
        self._static = {node.name for node in nodes if dynamo_nodes.is_static_input(node)}
        inputs = module.graph.find_nodes(op="placeholder")
        self._floats = {n.name for n in inputs if dynamo_nodes.is_float_passed_as_tensor(n)}
        self.graph = self._with_plain_scalars(graph.with_facts(self._facts(graph)))

    @cached_property
    def input_names(self) -> list[str]:
        """The name that each argument has in a case."""
        names = _readable_names(self.graph)
        return [names.get(name, name) for name in self.arguments]

    def case(
        self, arguments: tuple[Any, ...], settings: Settings, folder: Path | None = None
    ) -> Case:
        graph, recorder = self.graph, Recorder(folder)
        live = dict(zip(self.arguments, arguments, strict=True))
        names = _readable_names(graph)
        inputs = {
            names[name]: self._value(name, live[name], recorder, names[name], settings)
            for name in graph.placeholders
        }
        refs = {old: Ref(new) for old, new in names.items()}
        nodes = (replace(n.rewired(refs), name=names.get(n.name, n.name)) for n in graph.nodes)
        return Case(Graph(tuple(nodes), substitute(graph.returns, refs)), inputs, settings)

    def _facts(self, graph: Graph) -> dict[str, Any]:
        return {
            node.name: replace(
                node.facts,
                parameter=node.facts.parameter or node.name in self._static,
                dynamic_dims=_dynamic_dims(self._fakes[node.name]),
            )
            for node in graph.nodes
        }

    def _with_plain_scalars(self, graph: Graph) -> Graph:
        """Replaces symbolic size inputs with `size()` calls, and passes floats as plain floats."""
        sizes: dict[str, tuple[Ref, int]] = {}
        for name in graph.placeholders:
            if isinstance(fake := self._fakes[name], torch.Tensor) and not fake.is_nested:
                for dim in _dynamic_dims(fake):
                    sizes.setdefault(str(fake.shape[dim]), (Ref(name), dim))
        inputs, calls, items = [], [], {}
        for node in graph.nodes:
            fake = self._fakes[node.name]
            if node.op == "placeholder" and isinstance(fake, torch.SymInt):
                if not graph.users[node.name] and node.name not in graph.outputs:
                    continue
                if str(fake) in sizes:
                    args = sizes[str(fake)]
                    calls.append(Node(node.name, "call_method", "size", args, facts=node.facts))
                    continue
            if node.op == "placeholder":
                inputs.append(node)
            elif node.target == "item" and node.operands[0] in self._floats:
                items[node.name] = node.args[0]
            else:
                calls.append(node.rewired(items))
        return Graph((*inputs, *calls), substitute(graph.returns, items))

    def _value(
        self, name: str, live: Any, recorder: Recorder, owner: str, settings: Settings
    ) -> Any:
        if name in self._floats:
            return live.item()
        value = recorder.record(live, owner)
        # With dynamic=True everything is symbolic anyway.
        dims = () if settings.dynamic else self.graph[name].facts.dynamic_dims
        if isinstance(value, TensorValue):
            is_buffer = name in self._static and value.role == "plain"
            value = replace(value, role="buffer") if is_buffer else value
            return value if value.must_stay_dynamic else replace(value, dynamic_dims=dims)
        return DynamicInt(value) if dims and type(value) is int else value


def _dynamic_dims(fake: Any) -> tuple[int, ...]:
    sizes = tuple(fake.shape) if isinstance(fake, torch.Tensor) else (fake,)
    symbolic = (dim for dim, size in enumerate(sizes) if isinstance(size, torch.SymInt))
    return tuple(dim for dim in symbolic if not str(sizes[dim]).isdigit())


def _readable_names(graph: Graph) -> dict[str, str]:
    """`l_self_modules_fc_parameters_weight_` becomes `fc_weight`."""
    taken = {*graph.position, *_RESERVED}
    names = {}
    for name in graph.placeholders:
        short = re.sub(r"_+", "_", _NAME_CLUTTER.sub("", name)).strip("_")
        if not short or short == name:
            names[name] = name
            continue
        short = short if short[0].isalpha() else f"layer_{short}"
        names[name] = fresh_name(f"{short}_in" if short in taken else short, taken)
    return names
