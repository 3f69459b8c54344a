"""Reads an `nn.Module`'s own tables, which its public methods filter or do not show."""

import ast
from typing import Any

import torch
from torch import nn


def own_tensors(module: nn.Module) -> dict[str, Any]:
    """Returns its own parameters and buffers, including tied ones and those set to None."""
    return {**module._parameters, **module._buffers}


def has_children_or_hooks(module: nn.Module) -> bool:
    return bool(module._modules or module._forward_hooks or module._forward_pre_hooks)


def rnn_weight_references(module: nn.Module) -> list[Any]:
    """Returns the list of weak references that a recurrent layer keeps to its weights."""
    return vars(module).get("_flat_weight_refs", [])


def own_members(module: torch.nn.Module) -> dict[str, Any]:
    return own_tensors(module) | module._modules


def buffer_names(module: torch.nn.Module) -> set[str]:
    return set(module._buffers)


def constructor(layer: Any) -> str | None:
    """Returns the call that builds a torch.nn layer, if its repr is a valid one."""
    kind = type(layer)
    if getattr(torch.nn, kind.__name__, None) is not kind or not isinstance(layer, torch.nn.Module):
        return None
    if has_children_or_hooks(layer) or not all(key.isidentifier() for key in own_tensors(layer)):
        return None
    try:
        call = ast.parse(repr(layer), mode="eval").body
        assert isinstance(call, ast.Call)
        for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
            ast.literal_eval(argument)
    except (SyntaxError, ValueError):
        return None
    return f"torch.nn.{layer!r}"
