"""Stands in for every exporter while a program runs without the compiler."""

import contextlib
import copy
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NoReturn
from unittest import mock

import torch

from graphmin_widget._torch import export_specs
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.runtime.scratch_program import Enough

# It is called as the model begins to run, and returns the function to call as that ends.
Enter = Callable[[], Callable[[Any], None]]


class _Undeployed:
    """An exported program, its module, a package or an ONNX program. It runs the model itself."""

    def __init__(
        self, model: Any, enter: Enter, is_flat: bool, cut_short: Callable[[], NoReturn]
    ) -> None:
        self._parts = model, enter, is_flat, cut_short

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model, enter, is_flat, _ = self._parts
        leave = enter()
        try:
            result = model(*args, **kwargs)
        finally:
            leave(None)
        return tuple(each.detach() for each in tree_leaves(result)) if is_flat else result

    def module(self, *_: Any, **__: Any) -> "_Undeployed":
        return self

    run_decompositions = optimize = module

    def __getattr__(self, name: str) -> NoReturn:
        self._parts[-1]()


@contextlib.contextmanager
def instead_of_exporters(enter: Enter, on_cut: Callable[[], None]) -> Iterator[None]:
    """A program that needs more of an exported model than its results is ended, after `on_cut`."""

    def cut_short(*_: Any, **__: Any) -> NoReturn:
        on_cut()
        raise Enough

    def export(model: Any, args: Any = (), kwargs: Any = None, **_: Any) -> _Undeployed:
        if isinstance(model, _Undeployed):
            model = model._parts[0]
        else:
            inputs = args if isinstance(args, tuple) else (args,)
            twin, inputs, kwargs = copy.deepcopy((model, inputs, kwargs or {}))
            _Undeployed(twin, enter, False, cut_short)(*inputs, **kwargs)
        return _Undeployed(copy.deepcopy(model), enter, False, cut_short)

    def to_onnx(
        model: Any, args: Any = (), f: Any = None, *, kwargs: Any = None, **_: Any
    ) -> _Undeployed:
        if isinstance(args, tuple) and args and not kwargs and type(args[-1]) is dict:
            args, kwargs = args[:-1], args[-1]
        program = export(model, args, kwargs)
        return cut_short() if f else _Undeployed(program._parts[0], enter, True, cut_short)

    def same(given: Any, *_: Any, **__: Any) -> Any:
        return given if isinstance(given, _Undeployed) else cut_short()

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.export, export=export, save=cut_short))
        stack.enter_context(mock.patch.object(torch.onnx, "export", to_onnx))
        for module, name in (export_specs.PACKAGER, export_specs.PACKAGE_LOADER):
            stack.enter_context(mock.patch.object(importlib.import_module(module), name, same))
        yield
