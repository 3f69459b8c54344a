"""Removes tensors from list arguments, as in cat, and omits optional ones, such as a bias."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import without_unused_inputs
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Node, Ref
from graphmin_widget.case.structure import leaves
from graphmin_widget.strategies.strategy import Proposal, Strategy, naming

_OPTIONAL_FROM = {
    "linear": 2,
    "conv1d": 2,
    "conv2d": 2,
    "conv3d": 2,
    "layer_norm": 2,
    "group_norm": 2,
}


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    for node in map(graph.__getitem__, graph.calls):
        arguments: list[tuple[Any, Any]] = [*enumerate(node.args), *node.kwargs.items()]
        for key, argument in arguments:
            for smaller in _smaller(node, key, argument):
                left = leaves(smaller, Ref)
                dropped = [ref.name for ref in leaves(argument, Ref) if ref not in left]
                edit = Edit(rewrite={node.name: (_with_argument(node, key, smaller),)})
                what = naming(graph, dropped, "operands") or "a repeated operand"
                yield Proposal(
                    without_unused_inputs(graph, edit), f"Call {node.name} without {what}."
                )


def _smaller(node: Node, key: int | str, argument: Any) -> Iterator[Any]:
    if isinstance(argument, Ref):
        if isinstance(key, str) or key >= _OPTIONAL_FROM.get(node.operator, len(node.args)):
            yield None
    elif type(argument) in (list, tuple) and all(isinstance(item, Ref) for item in argument):
        size = len(argument) // 2
        while size:
            for start in range(0, len(argument), size):
                yield argument[:start] + argument[start + size :]
            size //= 2


def _with_argument(node: Node, key: int | str, value: Any) -> Node:
    if isinstance(key, str):
        return replace(node, kwargs=node.kwargs | {key: value})
    return replace(node, args=(*node.args[:key], value, *node.args[key + 1 :]))


STRATEGY = Strategy(
    "drop_operands",
    "Drop operands",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs every operand",
    pseudocode=(
        "for each listed or optional operand of a call:\n"
        "    candidate = the graph with that left out"
    ),
)
