"""Converts a case to an `fx.GraphModule` with live inputs, for predicates and results."""

import enum
import itertools
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch.fx import lazy_graph_module
from graphmin_widget._torch.operators import HigherOrderOperator, OpOverload
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name
from graphmin_widget.case.modes import enter_in_fx
from graphmin_widget.case.operators import without_idle_assignment
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.system.gc_pause import collector_paused

_MOST_NODES_TO_GENERATE = 200
_WRITTEN_BY_FX = (*CONSTANT_TYPES, enum.Enum, OpOverload, HigherOrderOperator)


def to_fx(case: Case) -> tuple[fx.GraphModule, list[Any]]:
    """The module and its inputs. Both are fresh copies, which the caller may change."""
    restorer = Restorer(case.values, case.written)
    inputs = restorer.restore(list(case.inputs.values()))
    return graph_module(case.graph, restorer), inputs


@collector_paused()
def graph_module(graph: Graph, restorer: Restorer) -> fx.GraphModule:
    built, made = fx.Graph(), dict[str, fx.Node]()
    attributes: dict[str, Any] = {}

    def argument(leaf: Any) -> Any:
        if isinstance(leaf, Ref):
            return made[leaf.name]
        value = leaf.resolve() if isinstance(leaf, Function) else leaf
        return value if isinstance(value, _WRITTEN_BY_FX) else held(value)

    def held(value: Any) -> fx.Node:
        """Stores a constant as an attribute, because fx would print it wrongly."""
        name = fresh_name("_constant", {*attributes, *graph.position})
        attributes[name] = value
        return built.create_node("get_attr", name)

    for modes, nodes in itertools.groupby(graph.nodes, lambda node: node.modes):
        exits = [enter_in_fx(built, mode) for mode in modes]
        for node in nodes:
            if node.op in ("get_attr", "call_module") and node.target not in attributes:
                attributes[node.target] = live_attribute(node, restorer)
            # fx prints `a += b` literally, which could rebind `a` for its later users.
            target = (
                node.name
                if node.op == "placeholder"
                else without_idle_assignment(node, graph).target
            )
            args = map_leaves(argument, node.args)
            kwargs = node.kwargs and map_leaves(argument, node.kwargs)
            if (place := _misread_argument(node, target)) is not None:
                args = (*args[:place], held(args[place]), *args[place + 1 :])
            target = target.resolve() if isinstance(target, Function) else target
            # For speed, skip the argument check in `create_node`, which these have passed before,
            # and `Node.__setattr__`, which indexes the node again on every assignment.
            made[node.name] = new = built.create_node(node.op, target, name=node.name)
            object.__setattr__(new, "args", args)
            if kwargs:
                object.__setattr__(new, "kwargs", kwargs)
        for leave, args in reversed(exits):
            built.call_function(leave, args)
    built.output(map_leaves(argument, graph.returns))
    # Generating a large graph's code takes longer than building it, and may never be needed.
    is_large = len(graph.nodes) > _MOST_NODES_TO_GENERATE
    return (lazy_graph_module if is_large else fx.GraphModule)(attributes, built)


def _misread_argument(node: Node, target: Any) -> int | None:
    """The index of an argument that fx would print wrongly, or None.

    fx prints `-2 ** x` and `5.real` without parentheses, and a `torch.Size` as a tuple.
    """
    first = node.args[0] if node.args else None
    if isinstance(first, Ref):
        is_shape = target == "new" and any(isinstance(arg, torch.Size) for arg in node.args[1:2])
        return 1 if is_shape else None
    if not isinstance(first, int | float | complex | torch.Size):
        return None
    if node.op == "call_method" or node.path == "builtins.getattr":
        return 0
    return 0 if target == Function("operator.pow") and repr(first).startswith("-") else None


def live_attribute(node: Node, restorer: Restorer) -> Any:
    if node.subgraph:
        return graph_module(node.subgraph, restorer)
    return restorer.restore(node.attribute)
