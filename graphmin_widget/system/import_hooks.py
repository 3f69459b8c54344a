"""Calls a function once a module has been imported. `sitecustomize` loads this file by its path."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


def when_imported(name: str, callback: Callable[[], object]) -> Callable[[], None]:
    """Calls it at once if the module is loaded. Returns a function that cancels the wait."""
    finder = _Finder(name, callback)
    if name in sys.modules:
        callback()
    else:
        sys.meta_path.insert(0, finder)
    return finder.cancel


class _Finder:
    def __init__(self, name: str, callback: Callable[[], object]) -> None:
        self._name, self._callback, self._is_asking = name, callback, False

    def cancel(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:  # a library may only be asking whether it is installed
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name and self in sys.meta_path:
                    self.cancel()
                    self._callback()

            spec.loader.exec_module = exec_module
        return spec
