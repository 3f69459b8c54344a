"""Notices the exports in a watched program, and saves each model as it was before its export."""

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch

from graphmin_widget._torch import export_specs
from graphmin_widget._torch.tensors import storage_id
from graphmin_widget.capturing.call import call_of, for_export
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.structure import leaves
from graphmin_widget.history.watched import Moment
from graphmin_widget.record.events import Called, Sealed
from graphmin_widget.system.import_hooks import when_imported
from graphmin_widget.targets.exporter import EXPORT_OPTIONS
from graphmin_widget.targets.onnx import ONNX_OPTIONS

if TYPE_CHECKING:
    from graphmin_widget.watching.watcher import Watcher

_EXPORTERS = {
    "export": ("torch.export", "export"),
    "onnx": ("torch.onnx", "export"),
    "aoti": export_specs.PACKAGER,
}
_MOST_LATER_CALLS = 4


@dataclass
class _Export:
    moment: Moment
    call: UserCall
    kinds: set[Any] = field(default_factory=set)  # of the arguments that it has been run with


class Exports:
    """Running the model again here could change it, so it is compared only later, in a worker."""

    def __init__(self, watcher: "Watcher") -> None:
        self._watcher = watcher
        # What each program, module, package or path came from.
        self._origins = weakref.WeakKeyDictionary[Any, _Export]()
        self._packages: dict[str, _Export] = {}
        self._open: _Export | None = None
        self._stack, self._is_on = contextlib.ExitStack(), False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._stack:
            for backend, (module, name) in _EXPORTERS.items():
                self._hook(module, name, functools.partial(self._export, backend))
            for method in ("module", "run_decompositions"):
                self._hook("torch.export", f"ExportedProgram.{method}", self._derive)
            self._hook("torch.onnx", "ONNXProgram.__call__", self._run)
            self._hook(*export_specs.PACKAGE_LOADER, self._load)
            self._hook(*export_specs.PACKAGE_CALL, self._run)
            self._is_on = True
            self._stack.callback(setattr, self, "_is_on", False)
            yield

    def _hook(self, module: str, path: str, hook: Callable[..., Any]) -> None:
        def install() -> None:
            *holders, name = path.split(".")
            owner = functools.reduce(getattr, holders, sys.modules[module])
            original = getattr(owner, name)

            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                return hook(original, *args, **kwargs) if self._is_on else original(*args, **kwargs)

            self._stack.enter_context(mock.patch.object(owner, name, wrapper))
            main = sys.modules["__main__"]  # a notebook may have imported it in an earlier cell
            for alias in [alias for alias, value in vars(main).items() if value is original]:
                self._stack.enter_context(mock.patch.object(main, alias, wrapper))

        self._stack.callback(when_imported(module, install))

    def _export(self, backend: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher = self._watcher
        if watcher.is_own_work:
            if self._open and (shapes := kwargs.get("dynamic_shapes")):  # from `dynamic_axes`
                self._save(self._open, dynamic_shapes=shapes)
            return function(*args, **kwargs)
        label = ".".join(_EXPORTERS[backend]).replace("torch._inductor.", "")
        moment, export = watcher.count_export(label), None
        with watcher.checking(moment, "exports"):
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            self._save(export := self._noted(backend, given, moment))
        with watcher.exporting(moment), mock.patch.object(self, "_open", export):
            result = function(*args, **kwargs)
        if export and isinstance(result, str):
            self._packages[result] = export
        elif export and result is not None:
            self._origins[result] = export
        return result

    def _derive(self, method: Any, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        export = None if self._watcher.is_own_work else self._origins.get(program)
        if not export:
            return method(program, *args, **kwargs)
        with self._watcher.exporting(export.moment):
            result = method(program, *args, **kwargs)
        self._origins[result] = export
        if isinstance(result, torch.nn.Module):
            # A hook would stay with the module, and with its copies.
            kind: Any = type(result)
            watched = self._calling(kind.__call__)
            self._stack.enter_context(mock.patch.object(kind, "__call__", watched))
        return result

    def _calling(self, call: Any) -> Any:
        return lambda module, *args, **kwargs: self._run(call, module, *args, **kwargs)

    def _load(self, load: Any, path: Any, /, *args: Any, **kwargs: Any) -> Any:
        package = load(path, *args, **kwargs)
        if export := self._packages.get(str(path)):
            self._origins[package] = export
        return package

    def _run(self, call: Any, deployed: Any, /, *args: Any, **kwargs: Any) -> Any:
        watcher = self._watcher
        if watcher.is_own_work or not (export := self._origins.get(deployed)):
            return call(deployed, *args, **kwargs)
        with watcher.checking(export.moment, "calls of an exported model"):
            tensors = leaves((args, kwargs), torch.Tensor)
            storages = list(map(storage_id, tensors))
            kind = tuple((t.shape, storages.index(storage_id(t))) for t in tensors)
            if kind not in export.kinds:
                export.kinds.add(kind)
                # The last place goes to the latest, since sizes tend to grow.
                kept = export.call.call.later[: _MOST_LATER_CALLS - 1]
                recorded = Recorder(watcher.record.tensors).record((args, kwargs), "x")
                self._save(export, later=(*kept, recorded))
        with watcher.exporting(export.moment):  # built code can crash
            return call(deployed, *args, **kwargs)

    def _save(self, export: _Export, **changes: Any) -> None:
        user = export.call
        call = replace(user.call, **changes)
        if "dynamic_shapes" in changes:
            user = UserCall.saved(call, self._watcher.record.tensors)
        export.call = replace(user, call=call)
        self._watcher.record.append(Called(export.moment, "exported", Sealed.of(export.call)))

    def _noted(self, backend: str, given: dict[str, Any], moment: Moment) -> _Export:
        if not given.get("dynamo", True):
            raise ValueError("dynamo=False uses the old exporter")
        self._watcher.record.save()
        model = next(iter(given.values()))
        if isinstance(model, torch.export.ExportedProgram) and model in self._origins:
            user = self._origins[model].call
        else:
            inputs, keywords = given.get("args") or None, given.get("kwargs") or None
            inputs = inputs if isinstance(inputs, tuple | None) else (inputs,)
            if backend == "onnx" and inputs and not keywords and type(inputs[-1]) is dict:
                inputs, keywords = inputs[:-1], inputs[-1]  # as the ONNX exporter reads them
            call = for_export(call_of(model, inputs, keywords), given.get("dynamic_shapes"))
            user = UserCall.saved(call, self._watcher.record.tensors)
            if not user.packed:
                raise ValueError(user.why_not_packed)
        names = (*EXPORT_OPTIONS, *ONNX_OPTIONS)
        options = {name: given[name] for name in names if given.get(name) not in (None, ())}
        settings = user.call.settings
        options = settings.options | options | (given.get("inductor_configs") or {})
        settings = replace(settings, backend=backend, options=options, mode=None, dynamic=None)
        return _Export(moment, user.with_settings(settings))
