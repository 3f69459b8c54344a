"""Copies a graph's inputs quickly, keeping their strides and which of them share memory."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch

from graphmin_widget._torch.tensors import storage_id

_ALIGNMENT = 64  # bytes; kernels can take another path for an unaligned tensor


def copied(
    values: Sequence[Any], chosen: Collection[int], whole_storages: bool = False
) -> dict[int, torch.Tensor]:
    """Detached copies, by position, of the `chosen` tensors and of those that alias them.

    Only the part of a storage that is in use is copied, since a batch is often a slice of a whole
    data set.
    """
    if not chosen:
        return {}
    groups = defaultdict(list)
    for index, value in enumerate(values):
        if isinstance(value, torch.Tensor):
            groups[storage_id(value)].append(index)
    copies: dict[int, torch.Tensor] = {}
    for group in groups.values():
        if any(index in chosen for index in group):
            twins = _sharing_one_copy([values[index] for index in group], whole_storages)
            copies.update(zip(group, twins, strict=True))
    return copies


def _sharing_one_copy(tensors: list[torch.Tensor], whole: bool) -> list[torch.Tensor]:
    first = tensors[0]
    if len(tensors) == 1 and not (whole or first.storage_offset()) and first.is_contiguous():
        return [first.detach().clone()]
    storage = first.untyped_storage()
    start, end = 0, storage.nbytes()
    if not whole:
        start = min(int(t.storage_offset()) * t.element_size() for t in tensors)
        start, end = start - start % _ALIGNMENT, min(end, max(map(_end, tensors)))
    used = first.new_empty(0, dtype=torch.uint8).set_(storage, start, (max(end - start, 0),), (1,))
    twin = used.clone().untyped_storage()
    return [
        t.new_empty(0).set_(
            twin, t.storage_offset() - start // t.element_size(), t.shape, t.stride()
        )
        for t in tensors
    ]


def _end(tensor: torch.Tensor) -> int:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    reach = sum((size - 1) * step for size, step in steps) + 1 if tensor.numel() else 0
    return (int(tensor.storage_offset()) + reach) * tensor.element_size()
