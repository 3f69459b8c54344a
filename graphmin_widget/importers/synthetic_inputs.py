"""Adjusts made-up input values so that they are valid for the graph that reads them."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.importers import limits
from graphmin_widget.system.blobs import Blob

# The arguments, by position, for which 1 is valid and a random number or zero may not be.
_NEEDS_ONES = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "log1p", "acosh"), (0,)),
    **dict.fromkeys(("asin", "acos", "bernoulli", "multinomial", "poisson"), (0,)),
    **dict.fromkeys(("floor_divide", "floordiv", "remainder", "fmod", "mod"), (1,)),
    **dict.fromkeys(("binary_cross_entropy",), (0, 1)),
    **dict.fromkeys(("_native_batch_norm_legit_no_training", "native_batch_norm"), (4,)),
    **dict.fromkeys(("_native_batch_norm_legit", "_native_batch_norm_legit_functional"), (4,)),
    **dict.fromkeys(("cudnn_batch_norm", "batch_norm", "instance_norm"), (4,)),
}
_FUNCTIONAL_VARIANCE = ("torch.nn.functional.batch_norm", "torch.nn.functional.instance_norm")
_KEEPS_ONES_VALID = {
    *("add", "mul", "div", "truediv", "sum", "mean", "clone", "detach", "alias", "contiguous"),
    *("to", "_to_copy", "convert_element_type", "float", "half", "double", "bfloat16", "type_as"),
    *("view", "_unsafe_view", "reshape", "expand", "squeeze", "unsqueeze", "permute", "transpose"),
    *("t", "slice", "select", "getitem", "lift_fresh_copy"),
}
_LARGEST_SHARED = 64 * limits.MIB


def valid_values(graph: Graph, values: dict[str, Any]) -> dict[str, Any]:
    """`values` holds inputs and attributes, by node name."""
    values = dict(values)
    for name in _needing_ones(graph).intersection(values):
        if is_made_up(values[name]):
            values[name] = replace(values[name], content="ones")
    sharers = defaultdict(list)
    for name, value in values.items():
        if is_made_up(value):
            sharers[value.owner].append(name)
    for names in sharers.values():
        if len({values[name] for name in names}) > 1:
            values |= _sharing({name: values[name] for name in names})
    return values


def is_made_up(value: Any) -> bool:
    return isinstance(value, TensorValue) and not isinstance(value.content, Blob)


def _needing_ones(graph: Graph) -> set[str]:
    wanted: set[str] = set()
    for node in reversed(graph.nodes):
        if node.is_call:
            passes_on = node.name in wanted and node.family in _KEEPS_ONES_VALID
            wanted.update(node.operands if passes_on else _delicate_operands(node))
    return wanted


def _delicate_operands(node: Node) -> list[str]:
    positions = (2,) if node.path in _FUNCTIONAL_VARIANCE else _NEEDS_ONES.get(node.family, ())
    if node.family == "div" and node.kwargs.get("rounding_mode"):
        positions = (1,)
    elif node.family == "pow" and any(type(a) is float and a % 1 for a in node.args[1:]):
        positions = (0,)
    return [ref.name for ref in leaves([node.args[p : p + 1] for p in positions], Ref)]


def _sharing(views: dict[str, TensorValue]) -> dict[str, TensorValue]:
    """A fill is only as long as one tensor needs, so views that overlap get real contents."""
    widest = max(views.values(), key=lambda view: view.storage_numel)
    dtype, length = widest.spec.dtype, widest.storage_numel
    is_mixed = any(view.spec.dtype != dtype for view in views.values())
    if is_mixed or length * dtype.itemsize > _LARGEST_SHARED:
        return {name: replace(view, owner=name) for name, view in views.items()}
    fills = {view.content for view in views.values()}
    if fills == {"randn"}:
        generator = torch.Generator().manual_seed(length)
        flat = torch.randn(length, dtype=dtype, device="cpu", generator=generator)
    else:
        flat = torch.full((length,), int("ones" in fills), dtype=dtype, device="cpu")
    blob = Blob.of(flat.untyped_storage(), None)
    return {name: replace(view, content=blob) for name, view in views.items()}
