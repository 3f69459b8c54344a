"""Walks the nested containers that fx allows in arguments, inputs and outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list

_LISTS = (list, immutable_list)
_DICTS = (dict, immutable_dict)
_CONTAINERS = (tuple, list, dict, slice)


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of `tree` in plain containers, with `change` applied to every leaf."""
    kind = type(tree)
    if kind is tuple or kind in _LISTS:
        # Most items are leaves. Not recursing into them speeds up large graphs.
        items = [
            map_leaves(change, item) if isinstance(item, _CONTAINERS) else change(item)
            for item in tree
        ]
        return tuple(items) if kind is tuple else items
    if kind in _DICTS:
        return {key: map_leaves(change, item) for key, item in tree.items()}
    if kind is slice:
        return slice(*map_leaves(change, (tree.start, tree.stop, tree.step)))
    if issubclass(kind, tuple) and kind is not torch.Size:
        members = map_leaves(change, tuple(tree))
        return kind(*members) if hasattr(tree, "_fields") else members
    return change(tree)


def leaves(tree: Any, kind: Any = object) -> list[Any]:
    """The leaves of `tree` that are instances of `kind`, in order."""
    found, stack = [], [tree]
    while stack:
        item = stack.pop()
        container = type(item)
        if container in _LISTS or (issubclass(container, tuple) and container is not torch.Size):
            stack += item[::-1]
        elif container in _DICTS:
            stack += reversed(item.values())
        elif container is slice:
            stack += item.step, item.stop, item.start
        elif issubclass(container, kind):
            found.append(item)
    return found
