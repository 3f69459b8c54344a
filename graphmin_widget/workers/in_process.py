"""Runs jobs in the caller's own process, with no isolation and no timeout."""

import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from graphmin_widget._torch import dynamo_cleanup
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.kinds import exception
from graphmin_widget.checks.report import Job, JobRaised, Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.runtime import accelerators
from graphmin_widget.runtime.program import FILENAME
from graphmin_widget.workers import scratch
from graphmin_widget.workers.pool import Cancelled


class InProcess:
    size, isolated = 1, False

    def __init__(self) -> None:
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._random_state: tuple[Any, Any] | None = None

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Deferred":
        return _Deferred(self, job)

    def warm_up(self, inductor: bool) -> None:
        """Does nothing, since the first job warms up this process."""

    def close(self) -> None:
        if folder := self._scratch:
            self._scratch = None
            folder.cleanup()

    def run(self, job: Job) -> Report:
        if accelerators.is_this_process_poisoned():
            raise GraphminError(device_faults.RESTART)
        messages: list[object] = []
        start = time.perf_counter()
        try:
            with (
                self._own_random_numbers(),
                scratch.kept_in(self._folder),
                dynamo_cleanup.afterwards(FILENAME),
            ):
                job(messages.append)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a user's check may call sys.exit
            messages.append(JobRaised(exception.describe(error, "eager"), error))
            return Report(messages, "error", time.perf_counter() - start)
        return Report(messages, "finished", time.perf_counter() - start)

    def _folder(self) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="graphmin-")
        return Path(self._scratch.name)

    @contextlib.contextmanager
    def _own_random_numbers(self) -> Iterator[None]:
        """Gives jobs their own continuing random stream, and leaves the user's unchanged."""
        users = _swap_random_state(self._random_state)
        try:
            yield
        finally:
            self._random_state = _swap_random_state(users)


def _swap_random_state(new: tuple[Any, Any] | None) -> tuple[Any, Any]:
    old = random.getstate(), np.random.get_state(legacy=False)
    if new:
        random.setstate(new[0])
        np.random.set_state(new[1])
    return old


class _Deferred:
    def __init__(self, pool: InProcess, job: Job) -> None:
        self._pool, self._job, self._cancelled = pool, job, False

    def wait(self) -> Report:
        if self._cancelled:
            raise Cancelled
        return self._pool.run(self._job)

    def cancel(self) -> None:
        self._cancelled = True
