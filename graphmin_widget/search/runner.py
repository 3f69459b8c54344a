"""Hands jobs to workers, with timeouts, cancellation and a second try for a lost worker."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.checks import faults, survey
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.query import Outcome, Query
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.search.history import Terms, Totals
from graphmin_widget.storage import verification
from graphmin_widget.storage.own_code import name_of
from graphmin_widget.storage.verification import Launcher
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.in_process import InProcess
from graphmin_widget.workers.pool import Cancelled, Pool, Setup, Ticket, WorkerLost

_FIRST_TIMEOUT, _SHORTEST_TIMEOUT, _TIMES_THE_SLOWEST = 600.0, 60.0, 10
_TRIES = 5
_MOST_FATAL_NODES = 8
_MOST_SECONDS_TO_RERUN = 5.0


class Runner:
    def __init__(
        self,
        check: Check,
        workers: int | None = 0,
        timeout: float | None = None,
        setup: Setup = None,
        folder: Path | None = None,
        totals: Totals | None = None,
    ) -> None:
        self.check, self.folder, self.setup = check, folder, setup
        self.totals, self.device = totals or Totals(), "cpu"
        self._is_patched = False
        self._workers, self._timeout = workers, timeout
        self._slowest: float | None = None
        self._pool: Pool | None = None
        self._awaited: Ticket | None = None
        self.stopping = threading.Event()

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
        version = str(torch.__version__)
        return Terms(version, check, self._is_patched, predicate, setup, self._timeout)

    @contextlib.contextmanager
    def on(self, device: str) -> Iterator[None]:
        before = self.device
        self.use_device(device)
        try:
            yield
        finally:
            self.use_device(before)

    def use_device(self, device: str) -> None:
        if device != self.device and self._workers != 0:
            self.close()
            self._pool = None
        self.device = device

    def stay_in_process(self) -> None:
        """`setup` is for workers, so it is not run here."""
        self.close()
        self._workers, self._pool, self._is_patched = 0, InProcess(), True

    def submit(self, job: Job, extra_time: float = 0) -> Ticket:
        return self.pool.submit(job, self.timeout + extra_time, self.device)

    def run(self, job: Job, ticket: Ticket | None = None, extra_time: float = 0) -> Report:
        """`ticket` is for a job that was submitted ahead."""
        for _ in range(_TRIES):
            self._awaited = ticket = ticket or self.submit(job, extra_time)
            try:
                if self.stopping.is_set():
                    ticket.cancel()
                    raise Cancelled
                return faults.screened(ticket.wait())
            except WorkerLost as error:
                lost, ticket = error, None
            finally:
                self._awaited = None
        raise WorkerLost(
            f"{lost} That happened {_TRIES} times. Free some memory, or pass workers=1."
        )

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
        report = self.run(query, ticket)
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
            report = self.run(partial(verification.as_main, path), None, verification.TIME_TO_START)
            return report.last("status", report.status), report.output + report.last(
                "traceback", ""
            )

        return launch if isinstance(self.pool, Forked) and not self.setup else None

    def stop(self) -> None:
        """Cancels the job being waited for, and those after it until `stopping` is cleared."""
        self.stopping.set()
        if ticket := self._awaited:
            ticket.cancel()

    def close(self) -> None:
        if self._pool:
            self._pool.close()
