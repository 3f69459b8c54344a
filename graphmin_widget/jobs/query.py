"""One run of one candidate: the job that a worker does, and the reading of its report."""

import contextlib
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from graphmin_widget._torch import graph_breaks, inductor_progress
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Facts
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks import comparison, crashes, exceptions, nonfinite, warning_capture
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.checks.failure import STAGES, Failure, Stage, Verdict
from graphmin_widget.checks.report import Emit, Report
from graphmin_widget.jobs import survey
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program, optimized_graph
from graphmin_widget.workers import devices


@dataclass(frozen=True)
class Outcome:
    case: Case  # with the values and facts that the worker filled in
    failure: Failure | None
    broken: bool  # it could not be put together, or the predicate raised
    seconds: float
    output: str
    runs: int  # all but the last of them passed
    graph_break: str = ""  # why Dynamo did not compile the case as one graph


@dataclass(frozen=True)
class Query:
    case: Case
    check: Check
    chased: Failure | None = None
    origin: Case | None = None  # computes the values of the case's pending inputs
    resurvey: bool = False  # the edit changed what nodes compute
    folder: Path | None = None
    in_full: bool = False  # it goes on past the stage where the chased failure lives
    runs: int = 1  # a graph that passes is run again, without compiling, up to this many times
    seconds_to_rerun: float = 0
    repeat: int = 0  # how many times it has been asked before

    def __call__(self, emit: Emit) -> None:
        case = self.case
        if self.in_full or not self.chased:
            _require_parts(case, self.check)
        if self.origin and case.pending:
            values = survey.record(self.origin, case.pending, self.folder)
            emit("values", values)
            case = case.with_inputs(values)
        if self.resurvey:
            found: list[tuple[str, Facts]] = []
            can_poison = accelerators.is_accelerator(case.settings.device)
            is_fatal = can_poison or (self.chased and self.chased.kind in ("crash", "hang"))
            skip = {node.name for node in case.graph.nodes if is_fatal and not node.facts.runs}
            survey.survey(case, skip, True, lambda _, facts: found.append(facts))
            emit("surveyed", dict(found))
            case = replace(case, graph=case.graph.with_facts(dict(found)))
        emit("stage", "eager")
        with global_state.applied(case.settings):
            if predicate := self.check.predicate:
                if self.repeat:  # or it would draw the same random numbers each time
                    global_state.seed(SEED + self.repeat, case.settings.device)
                failures = [predicate_failure(predicate)] if predicate(*to_fx(case)) else []
            else:
                failures = _Run(case, self, emit).failures()
        emit("failure", max(failures, key=self._preference, default=None))

    def outcome(self, report: Report) -> Outcome:
        case = self.case.with_inputs(report.last("values", {}))
        if facts := report.last("surveyed"):
            case = replace(case, graph=case.graph.with_facts(facts))
        failure, broken = report.last("failure"), False
        if report.ending == "error":
            failure, broken = report.last("error"), True
        elif report.ending != "finished":
            failure, broken = crashes.describe(report, Program(case)), bool(case.pending)
        runs, reason = 1 + len(report.all("rerun")), report.last("graph break", "")
        return Outcome(case, failure, broken, report.seconds, report.output, runs, reason)

    def verdict(self, outcome: Outcome) -> Verdict:
        if outcome.broken:
            return "invalid"
        if not outcome.failure:
            return "passes"
        if self.chased:
            return self.check.verdict(outcome.failure, self.chased)
        return "same" if self.check.wants(outcome.failure) else "other"

    def _preference(self, failure: Failure) -> tuple[bool, bool]:
        return self.check.wants(failure), bool(self.chased and failure.is_same_as(self.chased))


def _require_parts(case: Case, check: Check) -> None:
    """An operator or backend that is missing here must not be taken for the user's bug."""
    for node in case.graph.walk():
        if node.path:
            node.target.resolve()
    if case.settings.backend not in (None, "torchscript") and not check.predicate:
        torch.compile(lambda: None, **case.settings.compile_keywords)


def predicate_failure(predicate: Predicate) -> Failure:
    name = getattr(predicate, "__name__", "").replace("<lambda>", "") or "the check"
    return Failure("custom", f"{name} returned True", "Your check fails", headline="check fails")


class _Run:
    """Eager mode first: what fails there is not the compiler's doing."""

    def __init__(self, case: Case, query: Query, emit: Emit) -> None:
        self._case, self._query, self._emit = case, query, emit
        self._program = Program(case)
        self._kinds = (query.chased.kind,) if query.chased else query.check.kinds
        self._stage: Stage = "eager"
        self._expected: Observation | None = None
        self._seconds_to_run = 0.0  # as well as it is known
        self._can_rerun = True

    def failures(self) -> list[Failure]:
        with self._program.loaded():
            found = self._once(is_first=True)
            deadline = time.monotonic() + self._query.seconds_to_rerun
            for _ in range(self._query.runs - 1):
                start = time.monotonic()
                if found or not self._can_rerun or start + self._seconds_to_run > deadline:
                    break
                self._emit("rerun", None)
                found = self._once(is_first=False)
                self._seconds_to_run = time.monotonic() - start
        return found

    def _once(self, is_first: bool) -> list[Failure]:
        case, kinds, start = self._case, self._kinds, time.monotonic()
        with contextlib.ExitStack() as stack:
            found = (
                stack.enter_context(warning_capture.collecting(self._program))
                if "warning" in kinds
                else []
            )
            try:
                if is_first and "warning" not in kinds:
                    self._expected = self._reference()
                    self._seconds_to_run = time.monotonic() - start
                actual = self._compiled()
                if self._expected is None:
                    self._seconds_to_run = time.monotonic() - start
            except inductor_progress.PastTheFailure:
                self._can_rerun = False
                return []
            except Exception as error:
                return self._with_graph([exceptions.describe(error, self._stage, self._program)])
        # Outside the `try`, so that a fault in comparing is never taken for the user's.
        if "nan" in kinds:
            found = list(filter(None, [nonfinite.find(case, actual)]))
        elif "mismatch" in kinds and self._expected is not None:
            found = comparison.find(case, self._expected, actual, self._query.check)
        return self._with_graph(found)

    def _reference(self) -> Observation | None:
        settings = self._case.settings
        if settings.backend is not None:
            return self._program.run_eagerly()
        if not accelerators.is_accelerator(settings.device) or "mismatch" not in self._kinds:
            return None
        on_cpu = Program(devices.moved(self._case, "cpu"))
        with global_state.applied(on_cpu.case.settings), on_cpu.loaded():
            return on_cpu.run_eagerly()

    def _with_graph(self, found: list[Failure]) -> list[Failure]:
        if self._case.settings.backend != "torchscript" or self._stage == "eager":
            return found
        return [replace(failure, optimized_graph=optimized_graph()) for failure in found]

    def _compiled(self) -> Observation:
        settings = self._case.settings
        with contextlib.ExitStack() as stack:
            if settings.backend == "inductor":
                self._enter("lowering")
                stack.enter_context(inductor_progress.following(self._enter))
            elif settings.backend is not None:
                self._enter("run")
            if settings.backend not in (None, "torchscript"):
                stack.enter_context(graph_breaks.noticed(partial(self._emit, "graph break")))
            return self._program.run_compiled()

    def _enter(self, stage: Stage) -> None:
        chased, order = self._query.chased, STAGES.index
        if (
            chased
            and not self._query.in_full
            and chased.stage != "eager"
            and order(stage) > order(chased.stage)
            and self._stage != "eager"
        ):
            raise inductor_progress.PastTheFailure
        self._stage = max(self._stage, stage, key=order)
        self._emit("stage", self._stage)
