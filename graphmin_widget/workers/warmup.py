"""Pays torch's one-time costs in the server, so that no fork pays them again."""

import contextlib
import functools
import gc
import importlib
import warnings
from collections.abc import Iterator

import torch

from graphmin_widget._torch import config, cpp_builds, inductor_progress


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Hides what is loaded here from the garbage collector.

    Scanning it would make each fork copy that memory.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_never_collected()
def import_compiler() -> None:
    for module in ("torch._dynamo", "graphmin_widget.jobs.query"):
        importlib.import_module(module)


@_never_collected()
def preload(modules: list[str]) -> None:
    for module in modules:
        # Some were made at run time, and cannot be imported.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            importlib.import_module(module)


@functools.cache
@_never_collected()
def warm(backend: str) -> None:
    # One compile thread: a fork would inherit a thread pool without its threads.
    settings = config.ALWAYS_COMPILE | {"torch._inductor.config.compile_threads": 1}
    # An error here will happen again in the first query, which reports it.
    with contextlib.suppress(Exception), config.patched(settings), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if backend == "inductor":
            cpp_builds.load_inductor()
            cpp_builds.link_faster()
        torch.compile(torch.sin, backend=backend)(torch.ones(99))
        if backend == "inductor":
            with (
                contextlib.suppress(inductor_progress.PastTheFailure),
                inductor_progress.following(_stop_at_building),
            ):
                torch.compile(_typical)(torch.ones(4, 16), torch.ones(16))
    torch.compiler.reset()


def _typical(x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Uses a broadcast and a reduction, to load the parts of sympy that they need."""
    return (x + bias).softmax(-1)


def _stop_at_building(period: str) -> None:
    if period == "run":
        raise inductor_progress.PastTheFailure
