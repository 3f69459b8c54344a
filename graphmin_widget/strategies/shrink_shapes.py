"""Makes the input tensors smaller."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import TensorValue, shared_storages
from graphmin_widget.strategies.inputs import contents, holding, tensor_inputs, with_values
from graphmin_widget.strategies.strategy import Proposal, Strategy
from graphmin_widget.system.blobs import Blob

# Halving one dimension alone mostly breaks the graph, and gains little on a tensor this small.
_SMALL_ENOUGH = 64
_TAKES_SIZES = {
    "view",
    "reshape",
    "expand",
    "arange",
    "zeros",
    "ones",
    "full",
    "empty",
    "unflatten",
}


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    inputs = tensor_inputs(case)
    every = [size for value in inputs.values() for size in value.spec.shape if size > 1]
    sizes = sorted(set(every), reverse=True)
    if len([size for size in sizes if size > 2]) > 1:
        yield Proposal(
            resized(case, dict.fromkeys(sizes, 2)),
            "Shrink every dimension to 2.",
            is_long_shot=True,
        )
    has_records = any(isinstance(value.content, Blob) for value in inputs.values())
    for size in sizes:
        half = (size + 1) // 2
        for smaller in dict.fromkeys([min(2, half), half]):
            sentence = f"Shrink dimensions of {size} to {smaller}."
            yield Proposal(resized(case, {size: smaller}), sentence, is_long_shot=smaller != 2)
        if has_records:  # the element that matters may be in the other half
            edit = resized(case, {size: half}, from_the_end=True)
            yield Proposal(
                edit, f"Keep the second half of dimensions of {size}.", is_long_shot=True
            )
    for name, value in inputs.items():
        for dim, size in enumerate(value.spec.shape):
            if every.count(size) > 1 and value.spec.numel > _SMALL_ENOUGH:
                shape = [n if d != dim else (n + 1) // 2 for d, n in enumerate(value.spec.shape)]
                edit = with_values(case, {name: _cropped(name, value, shape, False, {})})
                yield Proposal(edit, f"Halve dimension {dim} of {name}.", is_long_shot=True)


def resized(case: Case, sizes: dict[int, int], from_the_end: bool = False) -> Edit:
    """Changes a size wherever it appears, since equal sizes are usually the same dimension."""
    values = {
        name: _cropped(
            name, value, [sizes.get(n, n) for n in value.spec.shape], from_the_end, sizes
        )
        for name, value in tensor_inputs(case).items()
    }
    edit = with_values(case, values | _still_aliased(case, values))
    calls = map(case.graph.__getitem__, case.graph.calls)
    rewrite = {node.name: (_with_sizes(case.graph, node, sizes),) for node in calls}
    return replace(edit, rewrite={**edit.rewrite, **rewrite})


def _still_aliased(case: Case, cropped: dict[str, TensorValue]) -> dict[str, TensorValue]:
    """Inputs that share a storage become smaller views of it."""
    inputs = tensor_inputs(case)
    shared = shared_storages(inputs)
    return {
        name: replace(value, spec=replace(value.spec, shape=cropped[name].spec.shape))
        for name, value in inputs.items()
        if value.storage_key in shared and cropped[name].spec.numel <= value.spec.numel
    }


def _cropped(
    name: str, value: TensorValue, shape: list[int], from_the_end: bool, sizes: dict[int, int]
) -> TensorValue:
    if tuple(shape) == value.spec.shape and value.spec.dtype != torch.int64:
        return value
    tensor = contents(value)
    if any(new > old for new, old in zip(shape, tensor.shape, strict=True)):
        tensor = tensor.tile(
            [-(-new // max(old, 1)) for new, old in zip(shape, tensor.shape, strict=True)]
        )
    tensor = tensor[tuple(slice(-n, None) if from_the_end else slice(n) for n in shape)]
    if tensor.dtype == torch.int64 and tensor.numel() and tensor.min() >= 0:
        # These may be indices into a dimension that is shrinking.
        indexed = min((size for size in sizes if size > tensor.max()), default=None)
        tensor = tensor % sizes[indexed] if indexed else tensor
    return _in_the_same_order(holding(value, name, tensor), value, tensor)


def _in_the_same_order(
    cropped: TensorValue, before: TensorValue, tensor: torch.Tensor
) -> TensorValue:
    """Keeps the memory order of a transposed or channels-last tensor."""
    if before.spec.is_contiguous:
        return cropped
    order = sorted(range(tensor.dim()), key=lambda dim: -before.spec.stride[dim])
    packed = holding(before, cropped.owner, tensor.permute(order))
    stride = tuple(packed.spec.stride[order.index(dim)] for dim in range(tensor.dim()))
    return replace(packed, spec=replace(cropped.spec, stride=stride))


def _with_sizes(graph: Graph, node: Node, sizes: dict[int, int]) -> Node:
    specs = (graph[name].facts.spec for name in node.operands)
    rank = max((len(spec.shape) for spec in specs if isinstance(spec, TensorSpec)), default=0)
    # A small number is more likely to name a dimension or a stride than to be a size.
    smallest = 0 if node.family in _TAKES_SIZES else max(rank, 4)

    def resize(leaf: Any) -> Any:
        return sizes.get(leaf, leaf) if type(leaf) is int and leaf >= smallest else leaf

    args, kwargs = map_leaves(resize, (node.args, node.kwargs))
    return replace(node, args=args, kwargs=kwargs)


STRATEGY = Strategy(
    "shrink_shapes",
    "Shrink shapes",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs tensors this large",
    pseudocode=(
        "for all sizes, then each size, then each dimension:\n"
        "    candidate = the case with that cut to 2, or halved"
    ),
)
