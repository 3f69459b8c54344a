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
from graphmin_widget.runtime import pickling
from graphmin_widget.workers.cluster import transfer
from graphmin_widget.workers.cluster.demand import Demand
from graphmin_widget.workers.cluster.remote_jobs import Packed
from graphmin_widget.workers.cluster.tensor_locations import Check, TensorLocations, WorkerLease
from graphmin_widget.workers.cluster.worker_registry import WorkerRegistry
from graphmin_widget.workers.cluster.worker_rpc import TICK
from graphmin_widget.workers.pool import Cancelled, Setup, WorkerLost

# Looking further ahead gained nothing in recorded runs; docs/performance.md has the figures.
MOST_AHEAD = 16


class Cluster:
    isolated = True

    def __init__(self, registry: WorkerRegistry, setup: Setup, folder: Path) -> None:
        self.registry, self.folder, self._setup = registry, folder, setup
        self.size = 1
        self.inductor: bool | None = None
        self.on_wait: Callable[[str], None] = lambda _: None  # gets "" when the wait is over
        self._state: _OpenPool | None = None
        self._demand = Demand(registry.rpc)

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_RemoteJob":
        self._demand.renew()
        self._count(device)
        if not self._state:
            self._state = _OpenPool(TensorLocations(self.registry.rpc, self._setup, self.folder))
        return _RemoteJob(self, self._state, job, timeout, device)

    def warm_up(self, inductor: bool) -> None:
        self.inductor = inductor or bool(self.inductor)

    def await_worker(self, device: str, check: Check) -> None:
        """Returns once some worker can run a job on `device`."""
        if self._count(device):
            return
        kind = "" if device in ("cpu", "meta") else f" with {device}"
        self.on_wait(f"Waiting for the cluster to have a worker{kind}")
        try:
            while not self._count(device):
                self.registry.checked(device)
                check()
                self._demand.renew()
                time.sleep(10 * TICK)
        finally:
            self.on_wait("")

    def close(self) -> None:
        self._demand.end()
        state, self._state = self._state, None
        if state:
            state.closed.set()
            for job in list(state.jobs):
                job.thread.join()
            state.locations.close()

    def _count(self, device: str) -> int:
        slots = sum(self.registry.slots(device).values())
        self.size = max(1, min(slots, MOST_AHEAD))
        return slots


class _OpenPool:
    """The pool's state from the first job until `close`."""

    def __init__(self, locations: TensorLocations) -> None:
        self.locations = locations
        self.jobs: weakref.WeakSet[_RemoteJob] = weakref.WeakSet()
        self.queue: list[_RemoteJob] = []
        self.busy: Counter[str] = Counter()
        self.used: set[str] = set()
        self.lock, self.closed = threading.Lock(), threading.Event()


class _RemoteJob:
    def __init__(
        self, pool: Cluster, state: _OpenPool, job: Job, timeout: float, device: str
    ) -> None:
        self._pool, self._state, self._timeout, self._device = pool, state, timeout, device
        self._job, self._blobs = transfer.pack((job, pickling.main_globals()), pool.folder)
        self._made: dict[str, int] = {}
        self._cancelled = self._awaited = False
        self._result: Future[tuple[WorkerLease, Report]] = Future()
        self.thread = threading.Thread(target=self._run, name="graphmin-cluster", daemon=True)
        with state.lock:
            state.jobs.add(self)
            state.queue.append(self)
            self.thread.start()

    def wait(self) -> Report:
        """Waits for the report and downloads its tensors, which a cancelled job never does."""
        self._awaited = True
        try:
            while self.thread.is_alive():
                self._check()
                if self in self._state.queue:
                    self._pool.await_worker(self._device, self._check)
                self.thread.join(0.1)
            lease, report = self._result.result()
            self._state.locations.download(lease, self._made, self._check)
        except BaseException:
            self.cancel()
            raise
        messages = [
            transfer.unpack(message.content, self._pool.folder, self._blobs)
            if isinstance(message, Packed)
            else message
            for message in report.messages
        ]
        return replace(report, messages=messages)

    def cancel(self) -> None:
        self._cancelled = True

    def _check(self) -> None:
        if self._cancelled or self._state.closed.is_set():
            raise Cancelled

    def _check_open(self) -> None:
        if self._state.closed.is_set():
            raise Cancelled

    def _run(self) -> None:
        locations = self._state.locations
        try:
            with self._slot() as (address, slots):
                lease = locations.lease_at(address, self._check)
                try:
                    locations.prune(lease, self._in_use(), self._check_open)
                    # Later jobs need the same tensors, so cancelling does not stop an upload.
                    locations.upload(lease, self._blobs, self._check_open)
                    self._result.set_result((lease, self._report(lease, slots)))
                except WorkerLost:
                    locations.resync(lease)
                    raise
        except Exception as error:
            self._result.set_exception(error)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[tuple[str, int]]:
        """Waits its turn for a slot on the least busy worker, preferring one used before."""
        state = self._state
        try:
            while True:
                self._check()
                slots = self._pool.registry.slots(self._device) if state.queue[0] is self else {}
                if free := [address for address in slots if state.busy[address] < slots[address]]:
                    break
                time.sleep(2 * TICK)
            with state.lock:
                address = min(free, key=lambda a: (state.busy[a], a not in state.used, a))
                state.busy[address] += 1
                state.used.add(address)
        finally:
            state.queue.remove(self)
        try:
            yield address, slots[address]
        finally:
            with state.lock:
                state.busy[address] -= 1

    def _in_use(self) -> set[str]:
        with self._state.lock:
            live = [job for job in self._state.jobs if not job._cancelled]
        return {key for job in live for key in (*job._blobs, *job._made)}

    def _report(self, lease: WorkerLease, slots: int) -> Report:
        self._check()
        rpc, name, told = self._pool.registry.rpc, uuid.uuid4().hex, False
        request = {
            "device": self._device,
            "timeout": self._timeout,
            "needs": list(self._blobs),
            "slots": slots,
            "turn": self._pool.registry.turn_on_its_machine(lease.address),
            "inductor": self._pool.inductor,
        }

        def relay_cancel() -> None:
            """Lets an unawaited job on an accelerator finish, as a new process costs more."""
            nonlocal told
            self._check_open()
            if self._cancelled and not told and (self._awaited or self._device == "cpu"):
                told = True
                rpc.interrupt({lease.address}, "cancel", lease.key, name)

        future = rpc.send(lease.address, "run", lease.key, name, self._job, request)
        report: Report | None = rpc.answer(future, {lease.address}, relay_cancel)
        if report is None:
            self._check()
            raise WorkerLost("A worker of the cluster gave up its jobs.")
        sizes = {key: size for packed in report.all(Packed) for key, size in packed.sizes.items()}
        self._made = {key: size for key, size in sizes.items() if key not in self._blobs}
        lease.sizes.update(self._made)
        return report
