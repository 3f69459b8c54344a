"""Hands jobs to workers, with timeouts and cancellation."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Terms, Totals
from graphmin_widget.jobs import survey
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.repro import verification
from graphmin_widget.repro.verification import Launcher
from graphmin_widget.storage.pickled_objects import name_of
from graphmin_widget.workers import devices, machine_faults
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.cluster import remote_jobs
from graphmin_widget.workers.cluster.pool import Cluster
from graphmin_widget.workers.cluster.worker_registry import Roster
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.in_process import InProcess
from graphmin_widget.workers.pool import Cancelled, Pool, Setup, Ticket
from graphmin_widget.workers.retries import CannotRun, Recovery
from graphmin_widget.workers.site import Here, Site
from graphmin_widget.workers.spawned import Spawned

_FIRST_TIMEOUT, _SHORTEST_TIMEOUT, _TIMES_THE_SLOWEST = 600.0, 60.0, 10
_MOST_FATAL_NODES = 8
_MOST_SECONDS_TO_RERUN = 5.0
_TIME_FOR_A_SCRIPT = 2 * verification.TIME_TO_START


class Runner:
    def __init__(
        self,
        check: Check,
        workers: int | None = 0,
        timeout: float | None = None,
        setup: Setup = None,
        folder: Path | None = None,
        totals: Totals | None = None,
        site: Site | None = None,
    ) -> None:
        self.check, self.folder, self.setup = check, folder, setup
        self.totals, self.device = totals or Totals(), "cpu"
        self._is_patched = False
        self._workers, self._timeout = workers, timeout
        self._slowest: float | None = None
        self.site = site or Here()
        self.cluster = Cluster(site, setup, folder) if isinstance(site, Roster) and folder else None
        self._pool: Pool | None = self.cluster
        self.stopping = threading.Event()
        self.recovery = Recovery(self.stopping, self._free_memory)

    @property
    def pool(self) -> Pool:
        self._pool = self._pool or pool_for(self._workers, self.device, self.setup)
        return self._pool

    @property
    def timeout(self) -> float:
        if self._timeout is not None or self._slowest is None:
            return self._timeout or _FIRST_TIMEOUT
        return max(_SHORTEST_TIMEOUT, _TIMES_THE_SLOWEST * self._slowest)

    @property
    def terms(self) -> Terms:
        predicate, setup = (name_of(f) if f else "" for f in (self.check.predicate, self.setup))
        check = replace(self.check, predicate=None)
        version = self.site.torch_version
        return Terms(version, check, self._is_patched, predicate, setup, self._timeout)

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
        """For code that needs a package which only this machine has."""
        before, device = self._pool, self.device
        self._pool, self.device = pool_for(1, "cpu", self.setup), "cpu"
        try:
            yield
        finally:
            self.close()
            self._pool, self.device = before, device

    @contextlib.contextmanager
    def in_this_process(self) -> Iterator[None]:
        """For jobs that need the user's own objects or patches."""
        before = self.pool, self.cluster
        if self.pool.isolated:
            self._pool, self.cluster = InProcess(), None
        try:
            yield
        finally:
            if self._pool is not before[0]:
                self.close()
            self._pool, self.cluster = before

    @property
    def could_run_here(self) -> bool:
        """True if this process has the device and the torch that the workers have."""
        here = Here()
        return bool(here.full_name(self.device)) and here.torch_version == self.site.torch_version

    def await_site(self) -> None:
        """A cluster's devices and torch are known only once it has a worker."""

        def check() -> None:
            if self.stopping.is_set():
                raise Cancelled

        if self.cluster:
            self.cluster.await_worker(self.device, check)

    def use_device(self, device: str) -> None:
        if device != self.device and self._workers != 0 and not self.cluster:
            self.close()
            self._pool = None
        self.device = device

    def stay_in_process(self) -> None:
        """`setup` is for workers, so it is not run here."""
        self.close()
        self._workers, self._pool, self._is_patched = 0, InProcess(), True
        self.site, self.cluster = Here(), None

    def submit(self, job: Job, extra_time: float = 0) -> Ticket:
        return self.recovery.submit(partial(self._submit, extra_time), job)

    def run(self, job: Job, ticket: Ticket | None = None, extra_time: float = 0) -> Report:
        """`ticket` is for a job that was submitted ahead."""
        report = self.recovery.report(partial(self._submit, extra_time), job, ticket)
        if (
            isinstance(self._pool, Forked)
            and machine_faults.lacks_a_gpu(report)
            and devices.present()[1:]
        ):
            self.recovery.recall()
            self.close()
            self._pool = pool_for(self._workers, self.device, self.setup, needs_gpu=True)
            return self.run(job, None, extra_time)
        return report

    def run_if_possible(
        self, job: Job, ticket: Ticket | None = None, extra_time: float = 0
    ) -> Report:
        """For a job that the search can do without."""
        try:
            return self.run(job, ticket, extra_time)
        except CannotRun as error:
            return machine_faults.not_judged(str(error))

    def query(self, case: Case, chased: Failure | None = None, base: Case | None = None) -> Query:
        """`base` is the case that this one was edited from."""
        origin = base and case.pending and (base.origin or base)
        resurvey = base is not None and base.revision != case.revision
        # Workers get the origin only when they need it, since it can be the whole model.
        light = replace(case, origin=None)
        check = self.check if not chased or self.check.wants(chased) else Check((chased.kind,))
        query = Query(light, check, chased, origin or None, resurvey, self.folder)
        return replace(query, seconds_to_rerun=min(self.timeout / 10, _MOST_SECONDS_TO_RERUN))

    def ask(self, query: Query, ticket: Ticket | None = None) -> Outcome:
        report = (self.run_if_possible if query.chased else self.run)(query, ticket)
        self.totals.queries += 1
        self._slowest = max(self._slowest or 0, report.seconds * (report.ending != "timeout"))
        return query.outcome(report)

    def surveyed(self, case: Case, statistics: bool = True) -> Case:
        """`case` with the facts about its nodes, found around any that kill the worker."""
        fatal: set[str] = set()
        while True:
            report = self.run(partial(survey.survey, case, fatal, statistics))
            facts = dict(report.all("facts"))
            unreached = [node for node in case.graph.nodes if node.name not in facts]
            if not unreached or report.ending == "error" or len(fatal) == _MOST_FATAL_NODES:
                facts |= {node.name: replace(node.facts, runs=False) for node in unreached}
                return replace(case, graph=case.graph.with_facts(facts))
            fatal.add(unreached[0].name)

    def script_launcher(self) -> Launcher | None:
        """Runs a script in a new worker, if workers are pristine processes."""

        def launch(path: Path) -> tuple[int, str]:
            job = partial(verification.as_main, path)
            report = self.run_if_possible(job, None, verification.TIME_TO_START)
            return report.last("status", report.status), report.output + report.last(
                "traceback", ""
            )

        def launch_on_cluster(path: Path) -> tuple[int, str]:
            report = self.run_if_possible(self._script_job(path), None, _TIME_FOR_A_SCRIPT)
            return report.last("ending", (0, ""))

        if self.cluster:
            return launch_on_cluster
        return launch if isinstance(self.pool, Forked) and not self.setup else None

    def in_new_interpreter(self, path: Path) -> tuple[int, str]:
        """From any thread, even after `close`. On the cluster, as long as that has workers."""
        with contextlib.suppress(GraphminError):
            if self.cluster and self.cluster.roster.slots(self.device):
                pool = Cluster(self.cluster.roster, None, self.cluster.folder)
                with contextlib.closing(pool):
                    limit = self.timeout + _TIME_FOR_A_SCRIPT
                    report = pool.submit(self._script_job(path), limit, self.device).wait()
                return report.last("ending", (0, ""))
        return verification.in_new_interpreter(self.timeout, path)

    def stop(self) -> None:
        """Cancels the job being waited for, and those after it until `stopping` is cleared."""
        self.stopping.set()
        self.recovery.cancel()

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _submit(self, extra_time: float, job: Job) -> Ticket:
        return self.pool.submit(job, self.timeout + extra_time, self.device)

    def _script_job(self, path: Path) -> Job:
        assert self.folder
        job = partial(verification.in_workers_interpreter, self.timeout)
        return remote_jobs.with_files(job, path, self.folder)

    def _free_memory(self) -> None:
        if isinstance(self._pool, Spawned) and self._pool.size > 1:  # idle ones hold some too
            self._pool.close()
