"""Notices the exports in a watched program, and keeps each model as it was before its export."""

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch

from graphmin_widget._torch import export_specs
from graphmin_widget.capturing.call import Call, call_of, for_export
from graphmin_widget.capturing.protection import private_copy
from graphmin_widget.history.watched import Moment
from graphmin_widget.targets.exporter import EXPORT_OPTIONS
from graphmin_widget.targets.onnx import ONNX_OPTIONS

_NAMES = {
    "export": "torch.export.export",
    "aoti": "aoti_compile_and_package",
    "onnx": "torch.onnx.export",
}


@dataclass
class ExportCall:
    """It stands among the recent calls. Nothing is checked until the program is over."""

    moment: Moment
    exported: Call
    is_covered: bool = False
    ran_backward: bool = False

    def call(self, shapes: Any) -> Call:
        return self.exported


class Exports:
    def __init__(
        self,
        add: Callable[[str, Call, ExportCall | None], ExportCall],
        running: Callable[[ExportCall], contextlib.AbstractContextManager[None]],
        is_ours: Callable[[], bool],
        unchecked: Callable[[str], None],
    ) -> None:
        """`add` gets a label, the call, and the earlier export that this one continues."""
        self._add, self._running, self._is_ours, self._unchecked = add, running, is_ours, unchecked
        self._origins = weakref.WeakKeyDictionary[Any, ExportCall]()  # by ExportedProgram
        self._open: ExportCall | None = None
        self._last_package: ExportCall | None = None
        self._stack = contextlib.ExitStack()
        self._is_on = self.has_seen_one = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        hooks = {
            "export": (torch.export, "export"),
            "onnx": (torch.onnx, "export"),
            "aoti": export_specs.packager(),
        }
        with self._stack:
            for backend, (owner, name) in hooks.items():
                self._replace(owner, name, functools.partial(self._export, backend))
            self._is_on = True
            self._stack.callback(setattr, self, "_is_on", False)
            yield

    def _replace(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs) if self._is_on else original(*args, **kwargs)

        self._stack.enter_context(mock.patch.object(owner, name, wrapper))
        main = sys.modules["__main__"]  # a notebook may have imported the name in an earlier cell
        for alias in [alias for alias, value in vars(main).items() if value is original]:
            self._stack.enter_context(mock.patch.object(main, alias, wrapper))

    def _export(self, backend: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_ours():
            if self._open and (shapes := kwargs.get("dynamic_shapes")):  # from `dynamic_axes`
                self._open.exported = replace(self._open.exported, dynamic_shapes=shapes)
            return function(*args, **kwargs)
        try:
            export = self._noted(
                backend, inspect.signature(function).bind(*args, **kwargs).arguments
            )
        except Exception as error:
            self._unchecked(f"a call of {_NAMES[backend]}, because of {error!s:.200}")
            return function(*args, **kwargs)
        self.has_seen_one = True
        with self._running(export), mock.patch.object(self, "_open", export):
            result = function(*args, **kwargs)
        if isinstance(result, torch.export.ExportedProgram):
            self._origins[result] = export
        elif backend == "aoti":
            if not self._last_package:
                self._replace(export_specs.loaded_package(), "__call__", self._run_package)
            self._last_package = export
        return result

    def _run_package(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Built code can crash, and the supervisor must then know which export made it."""
        assert self._last_package
        with contextlib.nullcontext() if self._is_ours() else self._running(self._last_package):
            return function(*args, **kwargs)

    def _noted(self, backend: str, given: dict[str, Any]) -> ExportCall:
        if not given.get("dynamo", True):
            raise ValueError("dynamo=False, which uses the old exporter")
        model = next(iter(given.values()))
        origin = (
            self._origins.get(model) if isinstance(model, torch.export.ExportedProgram) else None
        )
        if origin:
            call = origin.exported
        else:
            inputs = given.get("args") or None
            inputs = inputs if isinstance(inputs, tuple | None) else (inputs,)
            call = for_export(
                call_of(model, inputs, given.get("kwargs") or None), given.get("dynamic_shapes")
            )
            model, args, kwargs = private_copy((call.model, call.args, call.kwargs))
            call = replace(call, model=model, args=args, kwargs=kwargs)
        options = {
            name: given[name]
            for name in (*EXPORT_OPTIONS, *ONNX_OPTIONS)
            if given.get(name) is not None
        }
        options = call.settings.options | options | (given.get("inductor_configs") or {})
        settings = replace(call.settings, backend=backend, options=options, mode=None, dynamic=None)
        return self._add(_NAMES[backend], replace(call, settings=settings), origin)
