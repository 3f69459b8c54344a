"""Runs a job with a compile cache of its own, when the user's is damaged."""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from graphmin_widget.checks.report import Emit, Job

_scratch = contextvars.ContextVar[Callable[[], Path]]("scratch")


@contextlib.contextmanager
def kept_in(scratch: Callable[[], Path]) -> Iterator[None]:
    """Around a job. `scratch` gives a folder that goes when the pool closes."""
    token = _scratch.set(scratch)
    try:
        yield
    finally:
        _scratch.reset(token)


def run(name: str, job: Job, emit: Emit) -> None:
    from torch._inductor import codecache
    from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir

    cache = _scratch.get()() / f"cache-{name}"
    # Precompiled headers are kept outside TORCHINDUCTOR_CACHE_DIR, and their paths remembered.
    headers: dict[str, Any] = {
        "_HEADER_DIR": str(cache / "headers"),
        "_HEADER_LOCK_DIR": str(cache / "headers" / "locks"),
        "_precompile_header": inspect.unwrap(codecache._precompile_header),
    }
    with temporary_cache_dir(str(cache)), mock.patch.multiple(codecache, **headers):
        job(emit)
