"""Runs a job with a compile cache of its own, when the user's is damaged."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from pathlib import Path

from graphmin_widget._torch import compile_cache
from graphmin_widget.checks.report import Emit, Job

_scratch = contextvars.ContextVar[Callable[[], Path]]("scratch")


@contextlib.contextmanager
def kept_in(scratch: Callable[[], Path]) -> Iterator[None]:
    """Sets where a job's private cache goes. The pool deletes `scratch()` when it closes."""
    token = _scratch.set(scratch)
    try:
        yield
    finally:
        _scratch.reset(token)


def run(name: str, job: Job, emit: Emit) -> None:
    with compile_cache.redirected_to(_scratch.get()() / f"cache-{name}"):
        job(emit)
