"""Reads autograd's graph of nodes, and the state of a backward pass."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch


def next_node_number() -> int:
    """Autograd numbers the nodes that a thread makes, in order."""
    return torch.autograd._get_sequence_nr()


def node_number(node: Any) -> int:
    return node._sequence_nr()


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def after_backward(callback: Callable[[], None]) -> None:
    """Call this from a hook. `callback` runs when the current backward pass has finished."""
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def is_needed(node: Any) -> bool:
    """True if the current backward pass goes on to `node`."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # it refuses the leaves that `torch.autograd.grad` was asked about
        return True


def is_backward_compiled() -> bool:
    """True if compiled autograd will trace the backward pass, and every hook in it."""
    from torch._dynamo import compiled_autograd, config

    return bool(config.compiled_autograd or compiled_autograd.compiled_autograd_enabled)


def without_saved_tensor_hooks() -> contextlib.AbstractContextManager[None]:
    """Hides a block from activation checkpointing, which counts the tensors that are saved."""
    if not torch._C._autograd._top_saved_tensors_default_hooks(True):
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda tensor: tensor)


def never_compiled(function: Any) -> Any:
    """Like `torch.compiler.disable`, but it imports Dynamo only once the function is called."""
    return torch._disable_dynamo(function)
