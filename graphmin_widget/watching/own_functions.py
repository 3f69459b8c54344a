"""Keeps eager mode from calling the user's `allow_in_graph` functions a second time.

Some backends call such a function in every run, and then we keep what it returned. Others call it
only while they compile, and then we keep the operators that it called.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import dispatch
from graphmin_widget._torch.tensors import version
from graphmin_widget.case.functions import Function
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.watching.options import Unwatchable

_NOT_USERS = ("torch", "einops", "numpy", "_operator", "math", "None", "")
_thread = threading.local()


@contextlib.contextmanager
def keeping(results: list[Any]) -> Iterator[None]:
    """The functions that run in the block append what they return to `results`."""
    before, _thread.results = getattr(_thread, "results", None), results
    try:
        yield
    finally:
        _thread.results = before


class OwnFunction:
    """One call of such a function in a graph."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._operators = function, _Operators()
        self.observed, self.played = self._disguised(self._observed), self._disguised(self._played)

    def _disguised(self, method: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return functools.wraps(self._function)(lambda *args, **kwargs: method(args, kwargs))

    def _observed(self, args: Any, kwargs: Any) -> Any:
        tensors = leaves((args, kwargs), torch.Tensor)
        if (results := getattr(_thread, "results", None)) is not None:
            versions = list(map(version, tensors))
            with dispatch.without_modes():  # its draws are its own affair
                result = self._function(*args, **kwargs)
            is_plain = versions == list(map(version, tensors))
            results.append((self, map_leaves(_constant, result) if is_plain else Unwatchable))
            return result
        if self._operators.steps is None and tensors and all(map(dispatch.is_fake, tensors)):
            return self._operators.recorded(self._function, args, kwargs)
        return self._function(*args, **kwargs)

    def _played(self, args: Any, kwargs: Any) -> Any:
        for function, result in _thread.results:
            if function is self and result is not Unwatchable:
                return map_leaves(_constant, result)
        return self._operators.played(leaves((args, kwargs), torch.Tensor))


class _Operators(dispatch.Mode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any, Any]] | None = None  # with slots in place of tensors
        self._values: list[Any] = []
        self._returns: Any = Unwatchable

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if self.steps is not None and op is not torch.ops.prim.device.default:
            arguments = map_leaves(self._slot, (args, kwargs or {}))
            self.steps.append((op, arguments, torch.is_grad_enabled()))
            self._values += leaves(result, torch.Tensor)
        return result

    def recorded(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.steps, self._values = [], leaves((args, kwargs), torch.Tensor)
        try:
            with self:
                result = function(*args, **kwargs)
            # Without grad mode, it may be inside an `autograd.Function` with a backward of its own.
            if all(has_grad == torch.is_grad_enabled() for *_, has_grad in self.steps):
                self._returns = map_leaves(self._slot, result)
        finally:
            self._values = []
        return result

    def _slot(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            return Unwatchable
        if not isinstance(value, torch.Tensor):
            return value
        slots = (_Slot(n) for n, each in reversed(list(enumerate(self._values))) if each is value)
        return next(slots, Unwatchable)

    def played(self, values: list[Any]) -> Any:
        def load(leaf: Any) -> Any:
            if leaf is Unwatchable:
                raise Unwatchable("call an allow_in_graph function that we cannot stand in for")
            return values[leaf.index] if isinstance(leaf, _Slot) else leaf

        for op, arguments, _ in self.steps or ():
            args, kwargs = map_leaves(load, arguments)
            values += leaves(op(*args, **kwargs), torch.Tensor)
        return map_leaves(load, self._returns)


class _Slot:
    def __init__(self, index: int) -> None:
        self.index = index


def intercept(module: fx.GraphModule, twin: fx.GraphModule) -> bool:
    """Makes `module` keep what each such call gives, and `twin` use that. True if there is one."""
    twins, found = {node.name: node for node in twin.graph.nodes}, False
    for node in module.graph.nodes:
        inner = getattr(module, node.target, None) if node.op == "get_attr" else None
        if isinstance(inner, fx.GraphModule):
            found |= intercept(inner, getattr(twin, node.target))
        elif node.op == "call_function" and _is_users(node.target) and node.name in twins:
            own, found = OwnFunction(node.target), True
            node.target, twins[node.name].target = own.observed, own.played
    if found:
        module.recompile()
        twin.recompile()
    return found


def _is_users(function: Any) -> bool:
    home = str(getattr(function, "__module__", "")).partition(".")[0]
    return Function.of(function).foreign is not None and home not in _NOT_USERS


def _constant(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    with dispatch.without_modes():
        return value.detach().clone().requires_grad_(value.requires_grad)
