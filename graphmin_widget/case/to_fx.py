"""A case as an `fx.GraphModule` with live inputs, for predicates and results."""

import itertools
from typing import Any

from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule

from graphmin_widget.case.bulk import collector_paused
from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.modes import enter_in_fx
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.structure import map_leaves

_MOST_NODES_TO_GENERATE = 200


def to_fx(case: Case) -> tuple[fx.GraphModule, list[Any]]:
    """Both are fresh copies, which the caller may change."""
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
        return leaf.resolve() if isinstance(leaf, Function) else leaf

    for modes, nodes in itertools.groupby(graph.nodes, lambda node: node.modes):
        exits = [enter_in_fx(built, mode) for mode in modes]
        for node in nodes:
            if node.op in ("get_attr", "call_module") and node.target not in attributes:
                attributes[node.target] = live_attribute(node, restorer)
            target = node.name if node.op == "placeholder" else argument(node.target)
            # Arguments given to `create_node` get a slow check that these have passed before, and
            # a node's own `__setattr__` indexes it again each time.
            made[node.name] = new = built.create_node(node.op, target, name=node.name)
            object.__setattr__(new, "args", map_leaves(argument, node.args))
            if node.kwargs:
                object.__setattr__(new, "kwargs", map_leaves(argument, node.kwargs))
        for leave, args in reversed(exits):
            built.call_function(leave, args)
    built.output(map_leaves(argument, graph.returns))
    # Generating a large graph's code takes longer than building it, and may never be needed.
    is_large = len(graph.nodes) > _MOST_NODES_TO_GENERATE
    return (_LazyGraphModule if is_large else fx.GraphModule)(attributes, built)


def live_attribute(node: Node, restorer: Restorer) -> Any:
    if node.subgraph:
        return graph_module(node.subgraph, restorer)
    return restorer.restore(node.attribute)
