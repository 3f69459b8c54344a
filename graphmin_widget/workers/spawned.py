"""Long-lived workers, for CUDA, macOS and Windows, where a warm process cannot fork safely."""

import contextlib
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.system import processes
from graphmin_widget.system.output_limit import OutputPipe
from graphmin_widget.workers import launch, mailbox, spawned_worker
from graphmin_widget.workers.gpu_info import Gpu
from graphmin_widget.workers.placement import Placement
from graphmin_widget.workers.pool import Cancelled, NeverStarted, Setup, WorkerLost

_TIME_TO_DUMP = 0.2
_POLL_SECONDS = 0.1


class _NoContext(NeverStarted):
    """A worker could not start the device."""


class _Worker:
    def __init__(self, folder: Path, device: str, variables: dict[str, str]) -> None:
        self._output, self._ready, self._killed = OutputPipe(), False, False
        self._close_output = weakref.finalize(self, self._output.close)
        self.peak = 0  # the most bytes of device memory that it has held
        self.process = launch.python(
            spawned_worker.__name__,
            [str(folder), device],
            self._output.descriptor,
            variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self, folder: Path, timeout: float, device: str) -> Report:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests and answers
        if not self._ready and not answers.readline():
            if self.process.wait() == spawned_worker.NO_CONTEXT:
                raise _NoContext(self._output.take().decode(errors="replace")[-2000:].strip())
            raise (
                NeverStarted("A worker was killed as it started.")
                if self.process.wait() < 0 or self._killed
                else launch.failed_to_start(self._output.take())
            )
        self._output.take()  # drop what was printed before this job
        self._ready, timed_out = True, threading.Event()
        timer = threading.Timer(timeout, self._expire, [timed_out])
        start = time.monotonic()
        timer.start()
        with contextlib.suppress(OSError):
            requests.write(f"{folder.name} {device}\n".encode())
            requests.flush()
        # A worker whose device is broken exits instead of answering, so it gets no more jobs.
        answer = answers.readline()
        status = 0 if answer else self.process.wait()
        timer.cancel()
        timer.join()
        self.peak = int(answer or self.peak)
        if self._killed:
            raise WorkerLost("A worker was stopped.")
        if status and not timed_out.is_set() and not (folder / "messages").exists():
            raise WorkerLost("A worker ended between two jobs.")
        seconds = time.monotonic() - start
        return mailbox.collect(folder, status, seconds, timed_out.is_set(), self._output.take())

    def _expire(self, timed_out: threading.Event) -> None:
        timed_out.set()
        if mailbox.DUMP_STACK:
            self.process.send_signal(mailbox.DUMP_STACK)
            time.sleep(_TIME_TO_DUMP)
        processes.kill_tree(self.process)

    def kill(self) -> None:
        self._killed = True  # on Windows, its exit status would not say so
        processes.kill_tree(self.process)

    def stop(self) -> None:
        self.kill()
        self._close_output()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


class _WorkerGroup:
    def __init__(self, size: int, setup: Setup, device: str, placement: Placement | None) -> None:
        content = mailbox.pack(setup)
        self._size, self._device, self._placement = size, device, placement
        self._gpus: dict[_Worker, Gpu] = {}
        self._workers: set[_Worker] = set()
        self._lock = threading.Condition()
        self.folder = Path(tempfile.mkdtemp(prefix="graphmin-"))
        (self.folder / "setup").write_bytes(content)
        self.threads = ThreadPoolExecutor(size, "graphmin-worker")
        self.idle: list[_Worker] = []
        self.tasks: weakref.WeakSet[_Task] = weakref.WeakSet()

    def take(self, is_cancelled: Callable[[], bool]) -> _Worker:
        with self._lock:
            while not self.idle and self._is_full() and not is_cancelled():
                self._lock.wait(_POLL_SECONDS)
            if is_cancelled():
                raise Cancelled
            while self.idle:
                if (worker := self.idle.pop()).process.poll() is None:
                    return worker
                self._remove(worker)
            if self._placement:
                gpu = self._placement.next_gpu(list(self._gpus.values()))
                worker = _Worker(self.folder, self._device, self._placement.variables(gpu))
                self._gpus[worker] = gpu
            else:
                worker = _Worker(self.folder, self._device, {})
            self._workers.add(worker)
            return worker

    def make_do_without(self, worker: _Worker, reason: str) -> None:
        """Goes on with the workers that have a context. Raises if there are none."""
        with self._lock:
            self._remove(worker)
            self._size = max(len(self._workers), 1)
            if not self._workers:
                raise GraphminError(
                    f"A worker could not start {self._device}. The device may be full, or reserved "
                    "for one process. Free some of its memory, or pass workers=0 to use this "
                    f"process. The error was:\n{reason}"
                )

    def give_back(self, worker: _Worker) -> None:
        with self._lock:
            if self._placement:
                self._placement.peak = max(self._placement.peak, worker.peak)
            if worker.process.poll() is None:
                self.idle.append(worker)
            else:
                self._remove(worker)
            self._lock.notify_all()

    def _is_full(self) -> bool:
        most = self._placement.workers(self._size) if self._placement else self._size
        return len(self._workers) >= most

    def _remove(self, worker: _Worker) -> None:
        worker.stop()
        self._gpus.pop(worker, None)
        self._workers.discard(worker)

    def stop(self) -> None:
        for task in list(self.tasks):
            task.kill()
        self.threads.shutdown(cancel_futures=True)
        for worker in self.idle:
            worker.stop()
        mailbox.discard(self.folder)


class Spawned:
    isolated = True

    def __init__(
        self, size: int, setup: Setup, device: str = "cpu", placement: Placement | None = None
    ) -> None:
        self._most, self._setup, self._device, self._placement = size, setup, device, placement
        self._group: _WorkerGroup | None = None
        self._backend = ""

    @property
    def size(self) -> int:
        return self._placement.workers(self._most) if self._placement else self._most

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Task":
        if not self._group:
            self._group = _WorkerGroup(self._most, self._setup, self._device, self._placement)
            self._stop = weakref.finalize(self, self._group.stop)
            self._request_warmup()
        return _Task(self._group, job, timeout, device)

    def warm_up(self, inductor: bool) -> None:
        """Makes new workers warm up first, so that it does not count against a job's timeout."""
        self._backend = "inductor" if inductor else "eager"
        self._request_warmup()

    def _request_warmup(self) -> None:
        if self._group:
            (self._group.folder / "warm").write_text(self._backend)

    def close(self) -> None:
        if self._group:
            self._group = None
            self._stop()


class _Task:
    def __init__(self, group: _WorkerGroup, job: Job, timeout: float, device: str) -> None:
        self._worker: _Worker | None = None
        self._cancelled = self._awaited = False
        group.tasks.add(self)
        folder = mailbox.write_job(job, group.folder)
        self._future = group.threads.submit(self._run, group, folder, timeout, device)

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
        """Lets a job that nobody waits for finish, since a new worker would cost more."""
        self._cancelled = True
        if not self._future.cancel() and self._awaited:
            self.kill()

    def kill(self) -> None:
        self._cancelled = True
        if worker := self._worker:
            worker.kill()

    def _run(self, group: _WorkerGroup, folder: Path, timeout: float, device: str) -> Report:
        self._worker = worker = group.take(lambda: self._cancelled)
        try:
            if self._cancelled:
                raise Cancelled
            return worker.run(folder, timeout, device)
        except _NoContext as error:
            group.make_do_without(worker, str(error))
            raise
        finally:
            self._worker = None
            group.give_back(worker)
            mailbox.discard(folder)
