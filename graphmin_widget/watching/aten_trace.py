"""Makes a case of the ATen operators that a run calls on plain tensors.

What a tensor subclass holds, and what a tape gave, become its inputs. So it needs one process, no
generator, and nothing but torch.
"""

import operator
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch import dispatch
from graphmin_widget._torch.tensors import storage_id
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Mode, Node, Ref, fresh_name
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves, map_leaves


class AtenTrace:
    def __init__(
        self, folder: Path | None, names: dict[int, str], trained: Collection[int]
    ) -> None:
        """`names` and `trained`, which need a gradient, give the known inputs by their storage."""
        self._recorder, self._names, self._trained = Recorder(folder), names, trained
        self._refs: dict[int, tuple[Ref, torch.Tensor]] = {}  # holding one keeps its id its own
        self._inputs: dict[str, Any] = {}
        self._calls: list[Node] = []
        self._effects: set[str] = set()
        self._taken, self._has_grad = {"torch"}, torch.is_grad_enabled()

    def perform(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if op.namespace not in ("aten", "prims") and leaves(args, torch.Tensor):
            if op.namespace == "_c10d_functional":  # it waits for a collective that is gone
                result = op(*args, **kwargs)
                self._refs[id(result)] = self.ref(args[0]), result
                return result
        elif op.namespace == "profiler":
            return op(*args, **kwargs)
        refs, keywords = map_leaves(self.ref, (tuple(args), kwargs))
        result = op(*args, **kwargs)
        modes = (Mode("grad", (False,)),) if self._has_grad and not torch.is_grad_enabled() else ()
        name = fresh_name(f"{dispatch.name_of(op).strip('_')}_0", self._taken)
        self._calls.append(
            Node(name, "call_function", Function.of(op), refs, keywords, modes=modes)
        )
        self._effects |= {name} if dispatch.written_by(op) else set()
        self._name(result, name)
        return result

    def ref(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._refs:
            name = fresh_name(self._names.get(storage_id(value), "recorded"), self._taken)
            needs_grad = self._has_grad and storage_id(value) in self._trained
            leaf = value.detach().requires_grad_(needs_grad and value.is_floating_point())
            self._inputs[name] = self._recorder.record(leaf, name)
            self._refs[id(value)] = Ref(name), value
        return self._refs[id(value)][0]

    def graph(self, outputs: list[Any]) -> Graph:
        """It also returns what was passed to the calls that are gone."""
        returns, kept = tuple(map(self.ref, outputs)), list[Node]()
        needed = {ref.name for ref in leaves(returns, Ref)}
        for node in reversed(self._calls):
            if node.name in needed or node.name in self._effects:
                kept.append(node)
                needed.update(node.operands)
        inputs = (Node(name, "placeholder") for name in self._inputs if name in needed)
        return Graph((*inputs, *reversed(kept)), returns)

    def case(self, outputs: list[Any], settings: Settings) -> Case:
        """The casts of autocast are among its calls, and its sizes are fixed."""
        graph = self.graph(outputs)
        state = {k: v for k, v in settings.state.items() if not k.startswith("autocast")}
        settings = replace(settings, state=state, backward_state=None, dynamic=None)
        return Case(graph, {name: self._inputs[name] for name in graph.placeholders}, settings)

    def _name(self, value: Any, name: str) -> None:
        if isinstance(value, torch.Tensor):
            self._refs[id(value)] = Ref(name), value
        for index, member in enumerate(value) if isinstance(value, tuple | list) else ():
            part = fresh_name("getitem", self._taken)
            picks = Function.of(operator.getitem), (Ref(name), index)
            self._calls.append(Node(part, "call_function", *picks))
            self._name(member, part)
