"""Jobs that run another job with a folder of its own: for its cache, or for all that it writes."""

import contextlib
import contextvars
import functools
import multiprocessing.util
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from graphmin_widget._torch import compile_cache
from graphmin_widget.checks.report import Emit, Job
from graphmin_widget.system import confinement

_scratch = contextvars.ContextVar[Callable[[], Path]]("scratch")


@contextlib.contextmanager
def kept_in(scratch: Callable[[], Path]) -> Iterator[None]:
    """Sets where those folders go. The pool deletes `scratch()` when it closes."""
    token = _scratch.set(scratch)
    try:
        yield
    finally:
        _scratch.reset(token)


def folder() -> Path:
    return _scratch.get()()


def with_own_cache(name: str, job: Job, emit: Emit) -> None:
    """For when the user's compile cache is damaged."""
    with compile_cache.redirected_to(folder() / f"cache-{name}"):
        job(emit)


def confined(tensors: Path | None, job: Job, emit: Emit) -> None:
    """From here on, the worker writes only temporary files, compile caches and `tensors`."""
    if confinement.is_possible():  # a cluster's machine may differ from the caller's
        _confine_worker(folder(), tensors)
    job(emit)


@functools.cache
def _confine_worker(scratch: Path, tensors: Path | None) -> None:
    writable, variables = surroundings(scratch / str(os.getpid()))
    os.environ.update(variables)
    tempfile.tempdir = variables["TMPDIR"]
    # A socket's path may have only 107 bytes, and data workers hang if theirs is longer.
    short = f"/proc/{os.getpid()}/fd/{os.open(tempfile.tempdir, os.O_RDONLY)}"
    mock.patch.object(multiprocessing.util, "get_temp_dir", lambda: short).start()
    if hub := sys.modules.get("huggingface_hub.constants"):  # the server has imported it
        mock.patch.object(hub, "HF_HUB_OFFLINE", True).start()
    confinement.confine([scratch, *writable, *filter(None, [tensors])])


def surroundings(temporary: Path) -> tuple[list[Path], dict[str, str]]:
    """Prepares a confined process. Returns the folders that it writes, and its variables."""
    caches = compile_cache.folders()
    for each in (temporary, *caches):
        each.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):  # Inductor looks for it in the temporary folder
        (temporary / caches[0].name).symlink_to(caches[0])
    # A model then loads from the download cache at once, without retrying the network.
    return [temporary, *caches], {"TMPDIR": str(temporary), "HF_HUB_OFFLINE": "1"}
