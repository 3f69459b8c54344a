"""Turns scalar inputs into constants, and makes dynamic sizes static."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import DynamicInt
from graphmin_widget.strategies.inputs import tensor_inputs, with_values
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    for name, value in case.inputs.items():
        if graph.users[name] and name not in graph.outputs and _is_constant(value):
            constant = map_leaves(lambda v: v.value if isinstance(v, DynamicInt) else v, value)
            users = {user: (graph[user].rewired({name: constant}),) for user in graph.users[name]}
            yield Proposal(Edit(frozenset([name]), rewrite=users), f"Write {name} as a constant.")
    for name, value in tensor_inputs(case).items():
        for dim in value.dynamic_dims:
            others = tuple(other for other in value.dynamic_dims if other != dim)
            edit = with_values(case, {name: replace(value, dynamic_dims=others)})
            yield Proposal(edit, f"Make dimension {dim} of {name} static.")


def _is_constant(value: Any) -> bool:
    return all(isinstance(leaf, (DynamicInt, *CONSTANT_TYPES)) for leaf in leaves(value))


STRATEGY = Strategy(
    "freeze_sizes",
    "Freeze scalars and sizes",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs this to vary",
    pseudocode=(
        "for each scalar input, then each dynamic size:\n"
        "    candidate = the graph with that held constant"
    ),
)
