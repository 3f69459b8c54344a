"""Flattens nested containers the way torch does, including the types registered with it."""

from typing import Any

from torch.utils import _pytree


def tree_leaves(tree: Any) -> list[Any]:
    """The values inside `tree`, in order: `tree_leaves({"a": (1, 2)})` is `[1, 2]`."""
    return _pytree.tree_leaves(tree)
