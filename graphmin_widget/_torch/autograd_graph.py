"""Reads autograd's graph of nodes, and the state of a backward pass."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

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


def keeps_graph() -> bool:
    """True if the current backward pass was given `retain_graph`, so that another may follow."""
    return torch._C._autograd._get_current_graph_task_keep_graph()


def dual_level() -> int:
    """The level of forward-mode differentiation, which is negative outside `dual_level`."""
    return torch.autograd.forward_ad._current_level


def has_saved_tensor_hooks() -> bool:
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


@contextlib.contextmanager
def without_saved_tensor_hooks() -> Iterator[None]:
    """Hides a block from activation checkpointing, which counts the tensors that are saved."""
    autograd, hooks = torch._C._autograd, []
    while top := autograd._top_saved_tensors_default_hooks(True):
        hooks.append(top)
        autograd._pop_saved_tensors_default_hooks()
    try:
        yield
    finally:
        for pair in reversed(hooks):
            autograd._push_saved_tensors_default_hooks(*pair)


@contextlib.contextmanager
def seeing_errors(tell: Callable[[Exception], None]) -> Iterator[None]:
    """Calls `tell` with each exception that ends a backward pass."""
    from torch._dynamo.eval_frame import skip_code

    run, tell = torch.autograd._engine_run_backward, never_compiled(tell)

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        try:
            return run(*args, **kwargs)
        except Exception as error:
            tell(error)
            raise

    skip_code(run_backward.__code__)  # `backward` may be called inside a compiled function
    with mock.patch.object(torch.autograd, "_engine_run_backward", run_backward):
        yield


def never_compiled(function: Any) -> Any:
    """Like `torch.compiler.disable`, but it imports Dynamo only once the function is called."""
    return torch._disable_dynamo(functools.partial(function))  # it cannot mark a method
