"""Runs checkpoints again, and says whether each still shows the failure of its run."""

from collections.abc import Sequence
from dataclasses import replace

from graphmin_widget.case.moving import moved_to
from graphmin_widget.checks.failure import Failure, Verdict
from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.history.attempts import Checkpoint, Rerun
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of


class Reruns:
    """Reruns checkpoints on the executor's device with the installed torch, each at most once.

    PyTorch's scripts do not record how they failed, so their failures are compared with each other.
    """

    def __init__(self, points: Sequence[Checkpoint], oracle: Oracle) -> None:
        """`points` are the run's checkpoints, from the original on."""
        self._points, self._oracle = points, oracle
        self._answers: dict[Checkpoint, tuple[Query, Outcome]] = {}

    def of(self, point: Checkpoint, rate: Rate) -> Rerun:
        query, outcome = self._answer(point, rate)
        found, verdict = outcome.failure, query.verdict(outcome)
        if found and not outcome.broken:
            if point.confirmed:
                verdict = _against_record(found, point.failure)
            elif verdict == "same" or found.during == "eager":
                verdict = self._against_run(point, found)
        return Rerun(point.number, self._oracle.executor.device, verdict, found, outcome.seconds)

    def failure_of_run(self, point: Checkpoint, found: Failure | None) -> Failure | None:
        """Infers the failure that PyTorch saved the scripts for. `point` has just shown `found`.

        That is the first failure that two scripts share, or else the first that any of them shows.
        """
        seen: list[Failure] = []
        for other in self._points:
            failure = self._wanted(other, found) if other is point else self.shown_by(other)
            if not failure:
                continue
            is_like_the_first = not seen and other is not point and is_same(found, failure)
            if is_like_the_first or any(is_same(failure, earlier) for earlier in seen):
                return failure
            seen.append(failure)
        return seen[0] if seen else None

    def shown_by(self, point: Checkpoint) -> Failure | None:
        """Returns the checkpoint's failure, if it could be the one that PyTorch saved it for."""
        _, outcome = self._answer(point, ALWAYS)
        return None if outcome.broken else self._wanted(point, outcome.failure)

    def _wanted(self, point: Checkpoint, failure: Failure | None) -> Failure | None:
        if failure and self._oracle.check.wants(failure) and not _needs_no_compiler(point, failure):
            return failure
        return None

    def _against_run(self, point: Checkpoint, found: Failure) -> Verdict:
        if chased := next((other.failure for other in self._points if other.confirmed), None):
            return _against_record(found, chased)
        if _needs_no_compiler(point, found):
            return "invalid"
        return "same" if is_same(self.failure_of_run(point, found), found) else "other"

    def _answer(self, point: Checkpoint, rate: Rate) -> tuple[Query, Outcome]:
        if point not in self._answers:
            oracle = self._oracle
            case = moved_to(point.case, oracle.executor.device)
            if case is not point.case or not point.confirmed:
                case = oracle.surveyed(case, statistics=False)
            query = oracle.query(case, point.failure if point.confirmed else None)
            with oracle.totals.uncounted():
                outcome = flakiness.insisting(oracle, replace(query, in_full=True), rate)
            self._answers[point] = query, outcome
        return self._answers[point]


def _against_record(found: Failure, recorded: Failure) -> Verdict:
    """Compares loosely, because the recorded failure may come from another version of torch."""
    if (found.during == "eager") != (recorded.during == "eager"):
        return "invalid" if found.during == "eager" else "other"
    return "same" if found.resembles(recorded) else "other"


def _needs_no_compiler(point: Checkpoint, failure: Failure) -> bool:
    return failure.during == "eager" and target_of(point.case.settings).compiles


def is_same(one: Failure | None, other: Failure) -> bool:
    return bool(
        one and one.is_same_as(other) and (one.during == "eager") == (other.during == "eager")
    )
