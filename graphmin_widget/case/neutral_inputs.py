"""The recorded tensors and the constants of a graph, which could be private, and stand-ins."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.private_values import constants_of, is_private_number, number_like
from graphmin_widget.case.values import Fill, TensorValue, tensor_values
from graphmin_widget.system.blobs import Blob

Private = tuple[str, Blob | Fill] | int | float  # the key of a storage, or a number


def to_try(case: Case) -> list[Private]:
    """The data comes first, since it is more private than the weights."""
    tensors = sorted(tensor_values(case.values), key=lambda value: value.role == "parameter")
    recorded = (value.storage_key for value in tensors if isinstance(value.content, Blob))
    scalars = filter(is_private_number, case.inputs.values())
    return list(dict.fromkeys([*scalars, *constants_of(case.graph), *recorded]))


def with_stand_ins(case: Case, chosen: Collection[Private], float_fill: Fill = "randn") -> Case:
    def tensor(value: TensorValue) -> TensorValue:
        if value.storage_key not in chosen:
            return value
        return replace(value, content=_fill(value.spec.dtype, float_fill))

    def number(value: Any) -> Any:
        return number_like(value) if is_private_number(value) and value in chosen else value

    def call(node: Node) -> Node:
        if not any(map(is_private_number, (*node.args, *node.kwargs.values()))):
            return node
        kwargs = {key: number(value) for key, value in node.kwargs.items()}
        return replace(node, args=tuple(map(number, node.args)), kwargs=kwargs)

    if not chosen:
        return case
    case = case.with_tensors(tensor)
    inputs = {name: number(value) for name, value in case.inputs.items()}
    return replace(case, graph=case.graph.having(map(call, case.graph.nodes)), inputs=inputs)


def _fill(dtype: torch.dtype, float_fill: Fill) -> Fill:
    if not (dtype.is_floating_point or dtype.is_complex):
        return "zeros"
    return float_fill if dtype.itemsize > 1 else "ones"  # float8 cannot be drawn
