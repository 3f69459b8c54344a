"""`Query` is the job that tests one candidate in a worker. It also interprets the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Facts
from graphmin_widget.case.specs import is_accelerator
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, Verdict
from graphmin_widget.checks.kinds import crash
from graphmin_widget.checks.report import Disqualified, Emit, Entered, Judged, Report
from graphmin_widget.jobs import survey
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets import target_of
from graphmin_widget.targets.compile import GraphBroke
from graphmin_widget.targets.running import Plan, RanAgain, Resurveyed
from graphmin_widget.targets.target import Target


@dataclass(frozen=True)
class Recorded:
    """The values of the nodes that were cut, and are inputs now."""

    values: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    case: Case  # with the values and facts that the worker filled in
    failure: Failure | None
    broken: bool  # the case could not be built, or the predicate raised
    seconds: float
    output: str
    report: Report
    runs: int  # all but the last of them passed
    graph_break: str = ""  # why Dynamo did not compile the case as one graph
    remark: str = ""  # why a candidate that looks as if it fails does not count


@dataclass(frozen=True)
class Query:
    case: Case
    check: Check
    chased: Failure | None = None
    origin: Case | None = None  # computes the values of the case's pending inputs
    resurvey: bool = False  # the edit changed what nodes compute
    folder: Path | None = None
    in_full: bool = False  # keep going after the period in which the chased failure happens
    runs: int = 1  # a graph that passes is run again, without compiling, up to this many times
    seconds_to_rerun: float = 0
    repeat: int = 0  # how many times the same case has been tried before
    measures_nodes: bool = False

    def __call__(self, emit: Emit) -> None:
        if self.in_full or not self.chased:
            _require_parts(self.case, target_of(self.case.settings, self.check))
        emit(Judged(self.best_of(self.failures(self.prepared(emit), emit))))

    def failures(self, case: Case, emit: Emit) -> list[Failure]:
        emit(Entered("eager"))
        with global_state.applied(case.settings):
            return target_of(case.settings, self.check).failures(case, self._plan(), emit)

    def best_of(self, failures: list[Failure]) -> Failure | None:
        return max(failures, key=self._preference, default=None)

    def prepared(self, emit: Emit) -> Case:
        """The case with the values and the facts that only a worker can fill in."""
        case = self.case
        if self.origin and case.pending:
            values = survey.record(self.origin, case.pending, self.folder)
            emit(Recorded(values))
            case = case.with_inputs(values)
        if self.resurvey:
            facts = self._facts_of(case)
            emit(Resurveyed(facts))
            case = replace(case, graph=case.graph.with_facts(facts))
        return case

    def outcome(self, report: Report) -> Outcome:
        case = self.case.with_inputs((report.last(Recorded) or Recorded({})).values)
        if surveyed := report.last(Resurveyed):
            case = replace(case, graph=case.graph.with_facts(surveyed.facts))
        failure, broken = report.failure, report.ending == "error"
        if report.ending in ("died", "timeout"):
            program = Program(case, target_of(case.settings, self.check).source(case))
            failure, broken = crash.describe(report, program), bool(case.pending)
        runs, broke = 1 + len(report.all(RanAgain)), report.last(GraphBroke) or GraphBroke("")
        remark = "" if failure else (report.last(Disqualified) or Disqualified("")).why
        return Outcome(
            case, failure, broken, report.seconds, report.output, report, runs, broke.reason, remark
        )

    def verdict(self, outcome: Outcome) -> Verdict:
        if outcome.broken:
            return "invalid"
        if not outcome.failure:
            return "passes"
        if self.chased:
            return self.check.verdict(outcome.failure, self.chased)
        return "same" if self.check.wants(outcome.failure) else "other"

    def _plan(self) -> Plan:
        chased = self.chased
        stops_early = chased and not self.in_full and chased.during != "eager"
        return Plan(
            (chased.kind,) if chased else self.check.kinds,
            chased.during if chased and stops_early else None,
            self.runs,
            self.seconds_to_rerun,
            self.repeat,
            chased,
            self.measures_nodes,
        )

    def _facts_of(self, case: Case) -> dict[str, Facts]:
        """Surveys the case, skipping known failing nodes if they could kill the worker."""
        is_fatal = self.chased and self.chased.kind in ("crash", "hang")
        must_skip = is_fatal or is_accelerator(case.settings.device)
        skip = {node.name for node in case.graph.nodes if must_skip and not node.facts.runs}
        found: list[Any] = []
        survey.survey(case, skip, True, found.append)
        return {surveyed.name: surveyed.facts for surveyed in found}

    def _preference(self, failure: Failure) -> tuple[bool, bool]:
        return self.check.wants(failure), bool(self.chased and failure.is_same_as(self.chased))


def _require_parts(case: Case, target: Target) -> None:
    """Raises if an operator or backend is missing, so that is not mistaken for the user's bug."""
    for node in case.graph.walk():
        if node.path:
            node.target.resolve()
    target.require_installed()
