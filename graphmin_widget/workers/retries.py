"""Retries a job after a killed worker, an out-of-memory error or a damaged compile cache."""

import secrets
import weakref
from collections.abc import Callable
from functools import partial

from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import crash
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.jobs.query import Query
from graphmin_widget.workers import machine_faults, scratch
from graphmin_widget.workers.pool import Cancelled, NeverStarted, Ticket, WorkerLost

# High enough that random kills of half of all jobs rarely look like a job that is always killed.
_MOST_KILLS = 12
_MOST_FALSE_STARTS = 30
_DAMAGED_CACHE = (
    "Inductor's cache holds a damaged file, so this run uses an empty one of its own. To fix "
    "yours, delete TORCHINDUCTOR_CACHE_DIR and torchinductor_<user> in the temporary folder."
)
Submit = Callable[[Job], Ticket]


class CannotRun(WorkerLost):
    """The job is killed or runs out of memory every time."""


class Retries:
    def __init__(self, is_stopped: Callable[[], bool], free_memory: Callable[[], None]) -> None:
        self.notes: tuple[str, ...] = ()
        self._is_stopped, self._free_memory = is_stopped, free_memory
        self._awaited: Ticket | None = None
        # Jobs that were submitted ahead and not yet awaited, with the cache that each uses.
        self._ahead = weakref.WeakKeyDictionary[Ticket, str]()
        self._cache = ""  # the private cache's name, or empty for the user's cache
        self._genuine: set[object] = set()  # failures that show with an empty cache too

    def submit(self, submit: Submit, job: Job) -> Ticket:
        ticket = submit(_with_cache(job, self._cache))
        self._ahead[ticket] = self._cache
        return ticket

    def report(self, submit: Submit, job: Job, ticket: Ticket | None) -> Report:
        """Waits for the job's report. Pass `ticket` if the job was already submitted."""
        if ticket and self._ahead.pop(ticket, None) != self._cache:
            ticket.cancel()
            ticket = None
        report = self._with_retries(submit, job, self._cache, ticket)
        failure = _failure_in(report)
        if not (failure and machine_faults.may_be_from_the_cache(failure)):
            return report
        if _key(failure) in self._genuine:
            return report
        empty = secrets.token_hex(4)
        afresh = self._with_retries(submit, job, empty, None)
        if (again := _failure_in(afresh)) and again.is_same_as(failure):
            self._genuine.add(_key(failure))
            return report
        self._cache, self.notes = empty, (_DAMAGED_CACHE,)
        return afresh

    def cancel(self) -> None:
        if ticket := self._awaited:
            ticket.cancel()

    def cancel_ahead(self) -> None:
        """Cancels the jobs that were submitted ahead. Each is resubmitted when it is needed."""
        for ticket in list(self._ahead):
            ticket.cancel()
        self._ahead.clear()

    def _with_retries(self, submit: Submit, job: Job, cache: str, ticket: Ticket | None) -> Report:
        kills = false_starts = 0
        chased = job.chased if isinstance(job, Query) else None
        had_no_memory = False
        while True:
            try:
                report = self._wait(ticket or submit(_with_cache(job, cache)))
            except NeverStarted as error:
                if (false_starts := false_starts + 1) == _MOST_FALSE_STARTS:
                    raise WorkerLost(_repeated_message(error, false_starts)) from None
            except WorkerLost as error:
                if (kills := kills + 1) == _MOST_KILLS:
                    raise CannotRun(_repeated_message(error, kills)) from None
                if kills > 1:
                    self.cancel_ahead()
            else:
                failure = _failure_in(report)
                if not machine_faults.is_out_of_memory(failure) or machine_faults.is_out_of_memory(
                    chased
                ):
                    return report
                if had_no_memory and chased and failure:
                    raise CannotRun(f"It ran out of memory.\n\n{failure.text}")
                if had_no_memory:  # for the original graph, this is the failure to report
                    return report
                had_no_memory = True
                self.cancel_ahead()
                self._free_memory()
            ticket = None

    def _wait(self, ticket: Ticket) -> Report:
        self._awaited = ticket
        try:
            if self._is_stopped():
                ticket.cancel()
                raise Cancelled
            report = machine_faults.screened(ticket.wait())
        finally:
            self._awaited = None
        if machine_faults.is_killed_compiler(report.failure):
            raise WorkerLost("The C++ compiler was killed from outside.")
        return report


def _with_cache(job: Job, name: str) -> Job:
    return partial(scratch.with_own_cache, name, job) if name else job


def _failure_in(report: Report) -> Failure | None:
    if report.ending == "died":
        return crash.describe(report)
    return report.failure


def _key(failure: Failure) -> object:
    return failure.kind, failure.identity


def _repeated_message(error: WorkerLost, times: int) -> str:
    return f"{error} That happened {times} times. Free some memory, or pass workers=1."
