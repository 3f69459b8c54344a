"""`torch.vmap`, `torch.func.grad` and their like, which Dynamo writes out as pairs of calls."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import _autograd, _functorch
from torch.autograd import forward_ad

from graphmin_widget.case.graph import Graph, Node

_EXITS = {
    "_vmap_increment_nesting": "_vmap_decrement_nesting",
    "_grad_increment_nesting": "_grad_decrement_nesting",
    "_jvp_increment_nesting": "_jvp_decrement_nesting",
    "_enter_dual_level": "_exit_dual_level",
}
_SWITCHES = {*_EXITS, *_EXITS.values(), "_set_tensor_requires_grad"}
_WRAPPING = {"_add_batch_dim", "_wrap_for_grad", "_make_dual"}

# Inside a transform, every other tensor operation would be transformed too.
suspended = torch._C._DisableFuncTorch


def is_switch(node: Node) -> bool:
    """True if later calls depend on it without reading its value."""
    return node.operator in _SWITCHES


def balanced(graph: Graph, removed: set[str]) -> set[str]:
    """`removed`, with both ends of a transform or neither. One that still wraps a value stays."""
    removed, entered, needed = set(removed), list[Node](), set[str]()
    for node in graph.nodes:
        if node.facts.effect and node.operator in _EXITS:
            entered.append(node)
        elif entered and node.operator in _WRAPPING and node.name not in removed:
            needed.update(start.name for start in entered)
        elif entered and node.operator == _EXITS[entered[-1].operator]:
            ends = {entered.pop().name, node.name}
            if ends & needed:
                removed -= ends
            elif ends & removed:
                removed |= ends
    return removed


def is_wrapped(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and _functorch.is_functorch_wrapped_tensor(value)


def unwrapped(value: Any) -> Any:
    while is_wrapped(value):
        value = _functorch.get_unwrapped(value)
    return value


@contextlib.contextmanager
def left_afterwards() -> Iterator[None]:
    """A graph that stops halfway would leave its thread inside a transform."""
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
