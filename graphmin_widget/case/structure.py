"""Walks the nested containers that fx allows in arguments, inputs and outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of `tree` in plain containers, with `change` applied to every leaf."""
    kind = type(tree)
    if isinstance(tree, tuple) and kind is not torch.Size:
        items = [map_leaves(change, item) for item in tree]
        return kind(*items) if hasattr(tree, "_fields") else tuple(items)
    if kind is list or kind is immutable_list:
        return [map_leaves(change, item) for item in tree]
    if kind is dict or kind is immutable_dict:
        return {key: map_leaves(change, item) for key, item in tree.items()}
    if kind is slice:
        return slice(*map_leaves(change, (tree.start, tree.stop, tree.step)))
    return change(tree)


def leaves(tree: Any, kind: type = object) -> list[Any]:
    """The leaves of `tree` that are instances of `kind`, in order."""
    found: list[Any] = []
    map_leaves(lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None, tree)
    return found
