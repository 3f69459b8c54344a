"""Shrinks a model that fails under `torch.compile` to a few lines that reproduce the failure.

import graphmin_widget as gw

result = gw.minimize(model, (x,))  # or gw.debug(model, (x,)) in a notebook
result.write_repro("repro.py")
"""

import importlib
from typing import TYPE_CHECKING, Any

from graphmin_widget.runtime.user_source import ipython_shell

if TYPE_CHECKING:
    from graphmin_widget import examples
    from graphmin_widget.api import (
        Attempt,
        Failure,
        GraphminError,
        Inconclusive,
        Minimizer,
        NothingFails,
        Result,
        capture,
        checks,
        debug,
        load,
        minifier,
        minimize,
    )

__all__ = [
    "Attempt",
    "Failure",
    "GraphminError",
    "Inconclusive",
    "Minimizer",
    "NothingFails",
    "Result",
    "capture",
    "checks",
    "debug",
    "examples",
    "load",
    "minifier",
    "minimize",
]


def __getattr__(name: str) -> Any:
    """Loads the engine on first use. Workers import this package too, and need only part of it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("graphmin_widget.api"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """Adds the `%%graphmin` cell magic."""
    from graphmin_widget.magic import GraphminMagics

    shell.register_magics(GraphminMagics)


if _shell := ipython_shell():
    load_ipython_extension(_shell)
