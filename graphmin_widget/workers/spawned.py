"""Long-lived workers, for CUDA, macOS and Windows, where a warm process cannot fork safely."""

import contextlib
import subprocess
import tempfile
import threading
import time
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.workers import launch, mailbox, spawned_worker
from graphmin_widget.workers.pool import Cancelled, Setup, WorkerLost

_TIME_TO_DUMP = 0.2


class _Worker:
    def __init__(self, folder: Path) -> None:
        self._log, self._ready = folder / "log", False
        self.process = launch.python(
            spawned_worker.__name__,
            [str(folder)],
            self._log,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self, folder: Path, timeout: float, device: str) -> Report:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests and answers
        if not self._ready and not answers.readline():
            raise (
                WorkerLost("A worker was killed.")
                if self.process.wait() < 0
                else launch.failed_to_start(self._log)
            )
        self._ready, timed_out = True, threading.Event()
        timer = threading.Timer(timeout, self._expire, [timed_out])
        start = time.monotonic()
        timer.start()
        with contextlib.suppress(OSError):
            requests.write(f"{folder.name} {device}\n".encode())
            requests.flush()
        status = 0 if answers.readline() else self.process.wait()
        timer.cancel()
        timer.join()
        return mailbox.collect(folder, status, time.monotonic() - start, timed_out.is_set())

    def _expire(self, timed_out: threading.Event) -> None:
        timed_out.set()
        if mailbox.DUMP_STACK:
            self.process.send_signal(mailbox.DUMP_STACK)
            time.sleep(_TIME_TO_DUMP)
        launch.kill_tree(self.process)

    def stop(self) -> None:
        launch.kill_tree(self.process)
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


class _Crew:
    def __init__(self, size: int, setup: Setup) -> None:
        content = mailbox.pack(setup)
        self.folder = Path(tempfile.mkdtemp(prefix="graphmin-"))
        (self.folder / "setup").write_bytes(content)
        self.threads = ThreadPoolExecutor(size, "graphmin-worker")
        self.idle: list[_Worker] = []
        self.tasks: weakref.WeakSet[_Task] = weakref.WeakSet()

    def take(self) -> _Worker:
        with contextlib.suppress(IndexError):
            while (worker := self.idle.pop()).process.poll() is not None:
                worker.stop()
            return worker
        return _Worker(self.folder)

    def stop(self) -> None:
        for task in list(self.tasks):
            task.kill()
        self.threads.shutdown(cancel_futures=True)
        for worker in self.idle:
            worker.stop()
        mailbox.discard(self.folder)


class Spawned:
    isolated = True

    def __init__(self, size: int, setup: Setup) -> None:
        self.size, self._setup = size, setup
        self._crew: _Crew | None = None

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Task":
        if not self._crew:
            self._crew = _Crew(self.size, self._setup)
            self._stop = weakref.finalize(self, self._crew.stop)
        return _Task(self._crew, job, timeout, device)

    def warm_up(self, inductor: bool) -> None:
        """Each worker's first job does that."""

    def close(self) -> None:
        if self._crew:
            self._crew = None
            self._stop()


class _Task:
    def __init__(self, crew: _Crew, job: Job, timeout: float, device: str) -> None:
        self._worker: _Worker | None = None
        self._cancelled = self._awaited = False
        crew.tasks.add(self)
        folder = mailbox.post(job, crew.folder)
        self._future = crew.threads.submit(self._run, crew, folder, timeout, device)

    def wait(self) -> Report:
        self._awaited = True
        try:
            return self._future.result()
        except (CancelledError, WorkerLost):
            if self._cancelled:
                raise Cancelled from None
            raise
        except BaseException:
            self.kill()
            raise

    def cancel(self) -> None:
        """A job that nobody waits for runs on, since a new worker would cost more."""
        self._cancelled = True
        if not self._future.cancel() and self._awaited:
            self.kill()

    def kill(self) -> None:
        self._cancelled = True
        if worker := self._worker:
            launch.kill_tree(worker.process)

    def _run(self, crew: _Crew, folder: Path, timeout: float, device: str) -> Report:
        self._worker = worker = crew.take()
        try:
            if self._cancelled:
                raise Cancelled
            return worker.run(folder, timeout, device)
        finally:
            self._worker = None
            crew.idle.append(worker)
            mailbox.discard(folder)
