"""Runs jobs in the caller's own process, with no isolation and no timeout."""

import time
from typing import Any

from graphmin_widget.checks import exceptions
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.workers.pool import Cancelled


class InProcess:
    size, isolated = 1, False

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Deferred":
        return _Deferred(job)

    def warm_up(self, inductor: bool) -> None:
        """The first job does that."""

    def close(self) -> None:
        """Nothing was started."""


class _Deferred:
    def __init__(self, job: Job) -> None:
        self._job, self._cancelled = job, False

    def wait(self) -> Report:
        if self._cancelled:
            raise Cancelled
        events: list[tuple[str, Any]] = []
        start = time.perf_counter()
        try:
            self._job(lambda key, value: events.append((key, value)))
        except Exception as error:
            events += [("raised", error), ("error", exceptions.describe(error, "eager"))]
            return Report(events, "error", time.perf_counter() - start)
        return Report(events, "finished", time.perf_counter() - start)

    def cancel(self) -> None:
        self._cancelled = True
