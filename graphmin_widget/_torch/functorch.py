"""The state behind `torch.vmap`, `torch.func.grad` and forward-mode autograd."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import _autograd, _functorch
from torch.autograd import forward_ad

# Dynamo writes a transform as calls to these functions. Each one that enters has one that exits.
EXIT_OF = {
    "_vmap_increment_nesting": "_vmap_decrement_nesting",
    "_grad_increment_nesting": "_grad_decrement_nesting",
    "_jvp_increment_nesting": "_jvp_decrement_nesting",
    "_enter_dual_level": "_exit_dual_level",
}
STATE_CHANGING_CALLS = {*EXIT_OF, *EXIT_OF.values(), "_set_tensor_requires_grad"}
WRAPPING_CALLS = {"_add_batch_dim", "_wrap_for_grad", "_make_dual"}


def is_transform_call(path: str) -> bool:
    """True if `path` names one of the functions that Dynamo writes for a transform."""
    return "._functorch." in path


def suspended() -> contextlib.AbstractContextManager[Any]:
    """Turns transforms off for the block, so that our own tensor code is not transformed."""
    return torch._C._DisableFuncTorch()


def is_wrapped(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and _functorch.is_functorch_wrapped_tensor(value)


def unwrapped(value: Any) -> Any:
    while is_wrapped(value):
        value = _functorch.get_unwrapped(value)
    return value


@contextlib.contextmanager
def restoring_state() -> Iterator[None]:
    """Exits any transform that the block leaves open, as a graph does when it raises halfway."""
    depth, level = _functorch.get_dynamic_layer_stack_depth(), forward_ad._current_level
    had_hooks = _autograd._saved_tensors_hooks_get_disabled_error_message() is None
    in_place = _functorch.get_inplace_requires_grad_allowed()
    forward = torch._C._is_fwd_grad_enabled()
    try:
        yield
    finally:
        while forward_ad._current_level > level:
            forward_ad.exit_dual_level()
        for _ in range(_functorch.get_dynamic_layer_stack_depth() - depth):
            kind = _functorch.peek_interpreter_stack().key().name.lower()
            getattr(_functorch, f"_{kind}_decrement_nesting")()
        _functorch.set_inplace_requires_grad_allowed(in_place)
        torch._C._set_fwd_grad_enabled(forward)
        if had_hooks:
            _autograd._saved_tensors_hooks_enable()
