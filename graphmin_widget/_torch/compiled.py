"""Looks inside what `torch.compile` returns, and intercepts calls to it."""

import contextlib
import copy
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from graphmin_widget._torch import config

RAISED, UNKNOWN = object(), object()
_SET_BY_DYNAMIC = (
    "torch._dynamo.config.assume_static_by_default",
    "torch._dynamo.config.automatic_dynamic_shapes",
)


def unwrap(model: Any) -> tuple[Any, dict[str, Any] | None]:
    """The model without `torch.compile`, and the keywords it was compiled with, or None."""
    if type(model).__name__ == "OptimizedModule":
        return model._orig_mod, settings_of(model.dynamo_ctx)
    if wrapper := isinstance(model, torch.nn.Module) and model._compiled_call_impl:
        return model, unwrap(wrapper)[1]  # copies of a module leave `Module.compile` behind
    if getattr(getattr(model, "__code__", None), "co_name", "") != "compile_wrapper":
        return model, None
    closure = inspect.getclosurevars(model).nonlocals
    original = model._torchdynamo_orig_callable
    if inspect.ismethod(model):
        original = original.__get__(model.__self__)
    return original, settings_of(closure["self"])


def is_compiled(value: Any) -> bool:
    """True for the function that `torch.compile` wraps around a function or a module's call."""
    is_wrapper = type(value) is types.FunctionType and value.__code__.co_name == "compile_wrapper"
    return is_wrapper and bool(inspect.getclosurevars(value).nonlocals["self"].callback)


def without_wrapper(function: types.FunctionType) -> Any:
    """The function inside `torch.compile`'s wrapper, or None if `function` is not that wrapper."""
    if function.__code__.co_name != "compile_wrapper":
        return None
    return vars(function)["_torchdynamo_orig_callable"]


def users_callable(function: Any) -> Any:
    """The module or function that the user compiled, given the function that `watching` reports."""
    if getattr(function, "__code__", None) and function.__code__.co_name == "inner":
        function = getattr(function, "__wrapped__", function)  # Dynamo's wrapper of a module
    if getattr(function, "__name__", "") in ("_wrapped_call_impl", "_call_impl"):
        return function.__self__
    return function


def settings_of(context: Any) -> dict[str, Any]:
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    common = {"dynamic": context._dynamic, "fullgraph": bool(context.fullgraph)}
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        modes = torch._inductor.list_mode_options()
        mode = next((name for name, options in modes.items() if options == backend.config), None)
        if mode and backend.config:
            return {"mode": mode, **common}
        return {"options": dict(backend.config), **common}
    if not isinstance(backend, torch._TorchCompileWrapper):
        return {"backend": backend, **common}
    name = backend.compiler_name
    registered = torch._dynamo.backends.registry._COMPILER_FNS.get(name) is backend.compiler_fn
    return {"backend": name if registered else backend.compiler_fn, **backend.kwargs, **common}


def compile_apart(model: Any, **keywords: Any) -> Any:
    """`torch.compile`, without using up the recompiles that Dynamo allows the user's own code."""
    can_isolate = "isolate_recompiles" in inspect.signature(torch.compile).parameters
    keywords |= {"isolate_recompiles": True} if can_isolate else {}
    return torch.compile(model, **keywords)


def seen_shapes() -> dict[tuple[str, int], Any]:
    """The input shapes that Dynamo has seen, by each function's name and first line.

    Dynamo's own keys contain memory addresses, which mean nothing in another process.
    """
    from torch._dynamo import pgo

    states = [(code, s) for code, s in (pgo._CODE_STATE or {}).items() if s.automatic_dynamic]
    return {(code.name, code.firstlineno): copy.deepcopy(state) for code, state in states}


@contextlib.contextmanager
def remembering(shapes: dict[tuple[str, int], Any] | None) -> Iterator[None]:
    """In the block, Dynamo acts as if it had seen `shapes`. It forgets them afterwards."""
    from torch._dynamo import pgo

    class Memory(dict[Any, Any]):
        def __missing__(self, code: Any) -> Any:
            known = (shapes or {}).get((code.name, code.firstlineno), pgo.CodeState())
            return self.setdefault(code, copy.deepcopy(known))

    with mock.patch.object(pgo, "_CODE_STATE", Memory()):
        yield


@dataclass(frozen=True)
class Entry:
    """A compiled function is being called."""

    context: Any
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def config(self) -> dict[str, Any]:
        """The user's changes to the config, without those that `dynamic=` makes for this call."""
        made_here = _SET_BY_DYNAMIC if self.context._dynamic is not None else ()
        return {path: value for path, value in config.changes().items() if path not in made_here}


@contextlib.contextmanager
def watching(enter: Callable[[Entry], Callable[[Any], None] | None]) -> Iterator[None]:
    """Calls `enter` as each compiled function is entered, and what it returns as that ends.

    The latter gets the call's result, `RAISED`, or `UNKNOWN` on a torch that does not keep it.
    """

    def on_entry(scope: dict[str, Any], callback: Any) -> Any:
        cleanups = scope["cleanups"]
        try:
            leave = enter(Entry(scope["self"], scope["fn"], scope["args"], scope["kwargs"]))
        except BaseException:
            for cleanup in cleanups:  # the wrapper has not reached its own `try` yet
                cleanup()
            raise
        if leave:
            cleanups.append(lambda: leave(_result_of(sys._getframe(1).f_locals)))
        return callback

    with _intercepting(on_entry):
        yield


def _result_of(scope: dict[str, Any]) -> Any:
    return scope.get("result", RAISED) if "call_succeeded" in scope else UNKNOWN


@contextlib.contextmanager
def redirected(change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> Iterator[None]:
    """Makes compiled code in this thread use `change(keywords)` instead of its own keywords.

    The code runs uncompiled if `change` returns None.
    """
    thread, callbacks = threading.get_ident(), dict[Any, Any]()

    def on_entry(scope: dict[str, Any], callback: Any) -> Any:
        if threading.get_ident() != thread:
            return callback
        if (context := scope["self"]) not in callbacks:
            keywords = change(settings_of(context))
            twin = keywords and torch.compile(lambda: None, **keywords)
            callbacks[context] = twin and inspect.getclosurevars(twin).nonlocals["callback"]
        return callbacks[context]

    with _intercepting(on_entry):
        yield


@contextlib.contextmanager
def _intercepting(on_entry: Callable[[dict[str, Any], Any], Any]) -> Iterator[None]:
    """`on_entry` gets the wrapper's variables and Dynamo's callback, and returns the one to use.

    We patch a helper that every wrapper calls, so this also sees functions compiled earlier.
    """
    from torch._dynamo import eval_frame

    helper = eval_frame._callback_from_stance

    def hook(callback: Any) -> Any:
        frame = inspect.currentframe()
        while frame and frame.f_code is hook.__code__:  # blocks can be nested
            frame = frame.f_back
        if frame and frame.f_code.co_name == "compile_wrapper" and callback:
            callback = on_entry(frame.f_locals, callback)
        return helper(callback)

    with mock.patch.object(eval_frame, "_callback_from_stance", hook):
        yield
