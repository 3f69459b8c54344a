"""Pays torch's one-time costs in the server, so that no fork pays them again."""

import contextlib
import functools
import gc
import importlib
import warnings
from collections.abc import Iterator

import torch

from graphmin_widget._torch import config, inductor_progress


@contextlib.contextmanager
def _for_good() -> Iterator[None]:
    """What is loaded here is never garbage, and a fork that searched it would have to copy it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_for_good()
def import_compiler() -> None:
    for module in ("torch._dynamo", "graphmin_widget.jobs.query"):
        importlib.import_module(module)


@_for_good()
def preload(modules: list[str]) -> None:
    for module in modules:
        # Some were made at run time, and cannot be imported.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            importlib.import_module(module)


@functools.cache
@_for_good()
def warm(backend: str) -> None:
    # One compile thread: a fork would inherit a thread pool without its threads.
    settings = config.ALWAYS_COMPILE | {"torch._inductor.config.compile_threads": 1}
    # What goes wrong here will go wrong in the first query too, and be reported there.
    with contextlib.suppress(Exception), config.patched(settings), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.compile(torch.sin, backend=backend)(torch.ones(99))
        if backend == "inductor":
            with (
                contextlib.suppress(inductor_progress.PastTheFailure),
                inductor_progress.following(_stop_at_building),
            ):
                torch.compile(_typical)(torch.ones(4, 16), torch.ones(16))
    torch.compiler.reset()


def _typical(x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A broadcast and a reduction, for the parts of sympy that those need."""
    return (x + bias).softmax(-1)


def _stop_at_building(period: str) -> None:
    if period == "run":
        raise inductor_progress.PastTheFailure
