"""Tells an adaptive cluster how many workers a run could use.

Jobs wait in the caller, so the scheduler would otherwise see no backlog and never grow.
"""

import threading
from typing import Any

from graphmin_widget.workers.cluster.worker_rpc import WorkerRpc

# Dask asks for a worker for each 5 s of waiting work, and takes a new kind of task to need 0.5 s.
_TASKS_PER_WORKER = 10
_WORKERS = 4
_IDLE_SECONDS = 30


class Demand:
    def __init__(self, rpc: WorkerRpc) -> None:
        self._rpc, self._lock = rpc, threading.RLock()
        self._tasks: list[Any] = []
        self._timer: threading.Timer | None = None

    def renew(self) -> None:
        """The demand ends by itself once the run is idle, so that the cluster can shrink."""
        with self._lock:
            self._tasks = self._tasks or self._rpc.backlog(_WORKERS * _TASKS_PER_WORKER)
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_IDLE_SECONDS, self.end)
            self._timer.daemon = True
            self._timer.start()

    def end(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            while self._tasks:
                self._tasks.pop().release()
