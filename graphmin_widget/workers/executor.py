"""Runs jobs and returns their reports, even if workers die along the way."""

import contextlib
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import Unconfined
from graphmin_widget.jobs.query import Query
from graphmin_widget.system import confinement
from graphmin_widget.targets.target import Target
from graphmin_widget.workers import devices, machine_faults, scratch
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.cluster.pool import Cluster
from graphmin_widget.workers.cluster.worker_registry import WorkerRegistry
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.in_process import InProcess
from graphmin_widget.workers.pool import Cancelled, Pool, Setup, Ticket
from graphmin_widget.workers.retries import CannotRun, Retries
from graphmin_widget.workers.site import Here, Site
from graphmin_widget.workers.spawned import Spawned

_FIRST_TIMEOUT, _SHORTEST_TIMEOUT, _TIMES_THE_SLOWEST = 600.0, 60.0, 10
# "worker" is wherever the user's `workers` says. "here" is for their own objects and patches.
# "confined" is for copies of their program, which run in a confined worker or not at all.
Place = Literal["worker", "here", "confined"]


class Executor:
    """Chooses the pool for the current device, and gives each job a time limit and retries."""

    def __init__(
        self,
        workers: int | None = 0,
        timeout: float | None = None,
        setup: Setup = None,
        folder: Path | None = None,
        site: Site | None = None,
    ) -> None:
        """`folder` is where the tensors that jobs refer to are kept."""
        self.given_timeout, self.setup, self.folder = timeout, setup, folder
        self.site, self.device = site or Here(), "cpu"
        self.is_patched = False  # the failure shows only in the user's own process
        self.confines = False  # its workers write only in their scratch folder
        self.may_run_unconfined = False  # the user has allowed that, even for copies of their code
        self._stopping = threading.Event()
        self.cluster: Cluster | None = None
        if isinstance(site, WorkerRegistry) and folder:
            self.cluster = Cluster(site, setup, folder)
        self._workers, self._slowest, self._shortest = workers, 0.0, _SHORTEST_TIMEOUT
        self._pool: Pool | None = self.cluster
        self._spare: Pool | None = None  # for what must be confined after `workers=0`
        self._retries = Retries(lambda: self._stopping.is_set(), self._free_memory)

    @property
    def pool(self) -> Pool:
        self._pool = self._pool or pool_for(self._workers, self.device, self.setup)
        return self._pool

    @property
    def timeout(self) -> float:
        if self.given_timeout is not None or not self._slowest:
            return self.given_timeout or _FIRST_TIMEOUT
        return max(self._shortest, _TIMES_THE_SLOWEST * self._slowest)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._retries.notes + self.site.notes

    @contextlib.contextmanager
    def on(self, device: str) -> Iterator[None]:
        before = self.device
        self.use_device(device)
        try:
            yield
        finally:
            self.use_device(before)

    @contextlib.contextmanager
    def off_the_cluster(self) -> Iterator[None]:
        """Runs jobs on this machine, for code that needs a package which the cluster lacks."""
        before, device = self._pool, self.device
        self._pool, self.device = pool_for(1, "cpu", self.setup), "cpu"
        try:
            yield
        finally:
            self.close()
            self._pool, self.device = before, device

    def beside(self) -> "Executor":
        """Another executor like this one, for a job that must not wait for the search."""
        other = Executor(1, self.timeout, self.setup, self.folder, self.site)
        other.device, other.confines = self.device, self.confines
        return other

    @contextlib.contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Runs the block's jobs in that place."""
        before = self.pool, self.cluster, self.confines
        if place == "here" and self.pool.isolated:
            self._pool, self.cluster = InProcess(), None
        elif place == "confined":
            self._require_confinement()
            if not self.pool.isolated:
                self._spare = self._pool = self._spare or pool_for(1, self.device, self.setup)
        try:
            yield
        finally:
            if self._pool is not before[0] and not self.pool.isolated:
                self.pool.close()
            self._pool = before[0] if place != "worker" else self._pool
            self.cluster, self.confines = before[1:]

    def settle(self, place: Place) -> None:
        """Runs all later jobs in that place. `setup` is meant for workers, and is not run here."""
        if place == "here" and self.pool.isolated:
            self.close()
            self._workers, self._pool, self.is_patched = 0, InProcess(), True
            self.site, self.cluster = Here(), None
        elif place == "confined":
            self._require_confinement()
            if not self.pool.isolated:
                self.pool.close()
                self._workers, self._pool, self.is_patched = 1, self._spare, False

    def _require_confinement(self) -> None:
        if not (confinement.is_possible() or self.may_run_unconfined):
            raise Unconfined(
                "this system cannot keep a copy of your code from changing your files (that needs "
                "Linux 5.13 or later, with Landlock). Pass unconfined=True to run it all the same"
            )
        self.confines = not self.may_run_unconfined

    @property
    def could_run_here(self) -> bool:
        """True if this process has the device and the torch that the workers have."""
        here = Here()
        return bool(here.full_name(self.device)) and here.torch_version == self.site.torch_version

    def await_site(self) -> None:
        """A cluster's devices and torch are known only once it has a worker."""

        def check() -> None:
            if self._stopping.is_set():
                raise Cancelled

        if self.cluster:
            self.cluster.await_worker(self.device, check)

    def use_device(self, device: str) -> None:
        if device != self.device and self._workers != 0 and not self.cluster:
            self.close()
            self._pool = None
        self.device = device

    def submit(self, job: Job, extra_time: float = 0) -> Ticket:
        return self._retries.submit(partial(self._submit, extra_time), job)

    def run(self, job: Job, ticket: Ticket | None = None, extra_time: float = 0) -> Report:
        """Waits for the job's report. Pass `ticket` if the job was already submitted."""
        report = self._retries.report(partial(self._submit, extra_time), job, ticket)
        if (
            isinstance(self._pool, Forked)
            and machine_faults.lacks_a_gpu(report)
            and devices.present()[1:]
        ):
            self._retries.cancel_ahead()
            self.close()
            self._pool = pool_for(self._workers, self.device, self.setup, needs_gpu=True)
            return self.run(job, None, extra_time)
        if isinstance(job, Query) and report.ending != "timeout":
            self._slowest = max(self._slowest, report.seconds)
        return report

    def run_if_possible(
        self, job: Job, ticket: Ticket | None = None, extra_time: float = 0
    ) -> Report:
        """Like `run`, but a job that the machine cannot run is reported as not judged."""
        try:
            return self.run(job, ticket, extra_time)
        except CannotRun as error:
            return machine_faults.not_judged(str(error))

    def expect_hangs(self) -> None:
        """Removing a statement often makes a loop endless, so waiting must not cost a minute."""
        self._shortest = _SHORTEST_TIMEOUT / 6

    def warm_up(self, target: Target) -> None:
        if target.needs_warm_up:
            self.pool.warm_up(inductor=target.uses_inductor)

    @contextlib.contextmanager
    def stopped_by(self, stopping: threading.Event) -> Iterator[None]:
        """Once `stopping` is set, the jobs of this block raise `Cancelled`."""
        before, self._stopping = self._stopping, stopping
        try:
            yield
        finally:
            self._stopping = before

    def cancel_if_stopping(self) -> None:
        """Ends the wait for the current job if it has been stopped. Safe from any thread."""
        if self._stopping.is_set():
            self._retries.cancel()

    def close(self) -> None:
        for pool in filter(None, [self._pool, self._spare]):
            pool.close()

    def _submit(self, extra_time: float, job: Job) -> Ticket:
        if self.confines and self.pool.isolated:
            job = partial(scratch.confined, self.folder, job)
        return self.pool.submit(job, self.timeout + extra_time, self.device)

    def _free_memory(self) -> None:
        if isinstance(self._pool, Spawned) and self._pool.size > 1:  # idle workers hold memory too
            self._pool.close()
