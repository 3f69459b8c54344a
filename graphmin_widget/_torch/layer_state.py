"""Reads an `nn.Module`'s own tables, which its public methods filter or do not show."""

from typing import Any

from torch import nn


def own_tensors(module: nn.Module) -> dict[str, Any]:
    """Returns its own parameters and buffers, including tied ones and those set to None."""
    return {**module._parameters, **module._buffers}


def has_children_or_hooks(module: nn.Module) -> bool:
    return bool(module._modules or module._forward_hooks or module._forward_pre_hooks)


def rnn_weight_references(module: nn.Module) -> list[Any]:
    """Returns the list of weak references that a recurrent layer keeps to its weights."""
    return vars(module).get("_flat_weight_refs", [])
