"""A pool whose jobs run on the workers of a Dask cluster."""

import contextlib
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.workers.cluster import transfer
from graphmin_widget.workers.cluster.tensor_locations import Check, Depot, Post
from graphmin_widget.workers.cluster.worker_registry import Roster
from graphmin_widget.workers.cluster.worker_rpc import TICK
from graphmin_widget.workers.pool import Cancelled, Setup, WorkerLost

# Looking further ahead gained nothing in recorded runs; docs/clusters.md has the figures.
MOST_AHEAD = 16


class Cluster:
    isolated = True

    def __init__(self, roster: Roster, setup: Setup, folder: Path) -> None:
        self.roster, self.folder, self._setup = roster, folder, setup
        self.size = 1
        self.inductor: bool | None = None
        self.on_wait: Callable[[str], None] = lambda _: None  # gets "" when the wait is over
        self._shift: _Shift | None = None

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Errand":
        self._count(device)
        self._shift = self._shift or _Shift(Depot(self.roster.line, self._setup, self.folder))
        return _Errand(self, self._shift, job, timeout, device)

    def warm_up(self, inductor: bool) -> None:
        self.inductor = inductor or bool(self.inductor)

    def await_worker(self, device: str, check: Check) -> None:
        """Returns once some worker can run a job on `device`."""
        if self._count(device):
            return
        kind = "" if device in ("cpu", "meta") else f" with {device}"
        self.on_wait(f"Waiting for the cluster to have a worker{kind}")
        demand = self.roster.line.send(None, "describe")  # an adaptive cluster grows for a task
        try:
            while not self._count(device):
                self.roster.checked(device)
                check()
                time.sleep(10 * TICK)
        finally:
            demand.release()
            self.on_wait("")

    def close(self) -> None:
        shift, self._shift = self._shift, None
        if shift:
            shift.over.set()
            for errand in list(shift.errands):
                errand.thread.join()
            shift.depot.close()

    def _count(self, device: str) -> int:
        slots = sum(self.roster.slots(device).values())
        self.size = max(1, min(slots, MOST_AHEAD))
        return slots


class _Shift:
    """What lasts from the first job until `close`."""

    def __init__(self, depot: Depot) -> None:
        self.depot = depot
        self.errands: weakref.WeakSet[_Errand] = weakref.WeakSet()
        self.queue: list[_Errand] = []
        self.busy: Counter[str] = Counter()
        self.used: dict[str, None] = {}
        self.lock, self.over = threading.Lock(), threading.Event()


class _Errand:
    def __init__(self, pool: Cluster, shift: _Shift, job: Job, timeout: float, device: str) -> None:
        self._pool, self._shift, self._timeout, self._device = pool, shift, timeout, device
        self._job, self._blobs = transfer.pack(job, pool.folder)
        self._made: dict[str, int] = {}
        self._cancelled = self._awaited = False
        self._result: Future[tuple[Post, Report]] = Future()
        self.thread = threading.Thread(target=self._run, name="graphmin-cluster", daemon=True)
        with shift.lock:
            shift.errands.add(self)
            shift.queue.append(self)
            self.thread.start()

    def wait(self) -> Report:
        """A job's tensors come back only here, so those of a cancelled job never do."""
        self._awaited = True
        try:
            while self.thread.is_alive():
                self._check()
                if self in self._shift.queue:
                    self._pool.await_worker(self._device, self._check)
                self.thread.join(0.1)
            post, report = self._result.result()
            self._shift.depot.bring_back(post, self._made, self._check)
        except BaseException:
            self.cancel()
            raise
        events = [
            (value[0], transfer.unpack(value[1], self._pool.folder, self._blobs))
            if key == "packed"
            else (key, value)
            for key, value in report.events
        ]
        return replace(report, events=events)

    def cancel(self) -> None:
        self._cancelled = True

    def _check(self) -> None:
        if self._cancelled or self._shift.over.is_set():
            raise Cancelled

    def _check_open(self) -> None:
        if self._shift.over.is_set():
            raise Cancelled

    def _run(self) -> None:
        depot = self._shift.depot
        try:
            with self._slot() as (address, slots):
                post = depot.post_at(address, self._check)
                try:
                    depot.prune(post, self._in_use(), self._check_open)
                    # Later jobs need the same tensors, so cancelling does not stop a delivery.
                    depot.supply(post, self._blobs, self._check_open)
                    self._result.set_result((post, self._report(post, slots)))
                except WorkerLost:
                    depot.doubt(post)
                    raise
        except Exception as error:
            self._result.set_exception(error)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[tuple[str, int]]:
        """In the order of submission, on the least busy worker, and a warm one if there is one."""
        shift = self._shift
        try:
            while True:
                self._check()
                slots = self._pool.roster.slots(self._device) if shift.queue[0] is self else {}
                if free := [address for address in slots if shift.busy[address] < slots[address]]:
                    break
                time.sleep(2 * TICK)
            with shift.lock:
                address = min(free, key=lambda a: (shift.busy[a], a not in shift.used, a))
                shift.busy[address] += 1
                shift.used[address] = None
        finally:
            shift.queue.remove(self)
        try:
            yield address, slots[address]
        finally:
            with shift.lock:
                shift.busy[address] -= 1

    def _in_use(self) -> set[str]:
        with self._shift.lock:
            live = [errand for errand in self._shift.errands if not errand._cancelled]
        return {key for errand in live for key in (*errand._blobs, *errand._made)}

    def _report(self, post: Post, slots: int) -> Report:
        self._check()
        line, name, told = self._pool.roster.line, uuid.uuid4().hex, False
        order = {
            "device": self._device,
            "timeout": self._timeout,
            "needs": list(self._blobs),
            "slots": slots,
            "inductor": self._pool.inductor,
        }

        def relay_cancel() -> None:
            """On an accelerator a job that nobody awaits runs on, as a new process costs more."""
            nonlocal told
            self._check_open()
            if self._cancelled and not told and (self._awaited or self._device == "cpu"):
                told = True
                line.interrupt({post.address}, "cancel", post.lease, name)

        future = line.send(post.address, "run", post.lease, name, self._job, order)
        report: Report | None = line.answer(future, {post.address}, relay_cancel)
        if report is None:
            self._check()
            raise WorkerLost("A worker of the cluster gave up its jobs.")
        sizes = {key: size for *_, sizes in report.all("packed") for key, size in sizes.items()}
        self._made = {key: size for key, size in sizes.items() if key not in self._blobs}
        post.sizes.update(self._made)
        return report
