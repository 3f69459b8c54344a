"""Runs a graph node by node, in eager mode."""

import zlib
from collections.abc import Collection, Iterator
from typing import Any

from graphmin_widget.case import modes
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Node, Ref
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.to_fx import live_attribute
from graphmin_widget.runtime import accelerators, global_state


class Interpreter:
    def __init__(self, case: Case, restorer: Restorer) -> None:
        self._case, self._restorer = case, restorer
        self._modules: dict[str, Any] = {}
        self.values: dict[str, Any] = {}

    def nodes(self, only: Collection[str] | None = None) -> Iterator[Node]:
        """The nodes for the caller to `run`. Each value is freed after its last use."""
        graph = self._case.graph
        nodes = [node for node in graph.nodes if only is None or node.name in only]
        last_user = {name: node.name for node in nodes for name in (node.name, *node.operands)}
        outputs = set(graph.outputs)
        for node in nodes:
            yield node
            for name in (node.name, *node.operands):
                if last_user[name] == node.name and name not in outputs:
                    self.values.pop(name, None)

    def seed(self, node: Node) -> None:
        """Seeds by name, so that a node draws the same numbers whichever other nodes run."""
        global_state.seed(zlib.crc32(node.name.encode()), self._case.settings.device)

    def run(self, node: Node) -> Any:
        if node.op == "placeholder":
            value = self._restorer.restore(self._case.inputs[node.name])
        elif node.op == "get_attr":
            value = live_attribute(node, self._restorer)
        elif node.modes:
            with modes.entered(node.modes):
                value = self._call(node)
        else:
            value = self._call(node)
        accelerators.synchronize(self._case.settings.device)
        self.values[node.name] = value
        return value

    def load(self, tree: Any) -> Any:
        return map_leaves(self._load, tree)

    def _load(self, leaf: Any) -> Any:
        if isinstance(leaf, Ref):
            return self.values[leaf.name]
        return leaf.resolve() if isinstance(leaf, Function) else leaf

    def _call(self, node: Node) -> Any:
        args, kwargs = self.load(node.args), node.kwargs and self.load(node.kwargs)
        if node.op == "call_method":
            return getattr(args[0], node.target)(*args[1:], **kwargs)
        if node.op == "call_function":
            return node.target.resolve()(*args, **kwargs)
        if node.target not in self._modules:
            self._modules[node.target] = live_attribute(node, self._restorer)
        return self._modules[node.target](*args, **kwargs)
