"""The recorded tensors and the constants of a graph, which could be private, and stand-ins."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.private_values import constants_of, is_private_number, number_like
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import Fill, TensorValue, tensor_values
from graphmin_widget.system.blobs import Blob

Private = tuple[str, Blob | Fill] | int | float  # the key of a storage, or a number


def to_try(case: Case) -> list[Private]:
    """The data comes first, since it is more private than the weights."""
    tensors = sorted(tensor_values(case.values), key=lambda value: value.role == "parameter")
    recorded = (value.storage_key for value in tensors if isinstance(value.content, Blob))
    scalars = filter(is_private_number, leaves(case.inputs))
    return list(dict.fromkeys([*scalars, *constants_of(case.graph), *recorded]))


def with_stand_ins(case: Case, chosen: Collection[Private], float_fill: Fill = "randn") -> Case:
    def tensor(value: TensorValue) -> TensorValue:
        if value.storage_key not in chosen:
            return value
        return replace(value, content=_fill(value.spec.dtype, float_fill))

    def number(value: Any) -> Any:
        return number_like(value) if is_private_number(value) and value in chosen else value

    def call(node: Node) -> Node:
        if all(number(each) is each for each in node.numbers):
            return node
        args, kwargs = map_leaves(number, (node.args, node.kwargs))
        return replace(node, args=args, kwargs=kwargs)

    if not chosen:
        return case
    case = case.with_tensors(tensor)
    inputs = map_leaves(number, case.inputs)
    return replace(case, graph=case.graph.with_nodes(call), inputs=inputs)


def _fill(dtype: torch.dtype, float_fill: Fill) -> Fill:
    if not (dtype.is_floating_point or dtype.is_complex):
        return "zeros"
    return float_fill if dtype.itemsize > 1 else "ones"  # float8 cannot be drawn
