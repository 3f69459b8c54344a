"""Finds the one step of the compiler without which a case passes.

It records the steps that ran, and then turns them off by halves, from the finest kind to the
coarsest. Turning off a lowering also changes what is fused, so lowerings come late. A
faulty decomposition usually shows before Inductor runs, and then no other kind is tried.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from graphmin_widget._torch import step_switches
from graphmin_widget._torch.compiler_steps import Step, StepKind, StepRaised, StepRan
from graphmin_widget.checks.failure import Verdict
from graphmin_widget.checks.rate import Rate
from graphmin_widget.checks.report import Report
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.culprit import Culprit
from graphmin_widget.jobs.step_query import StepQuery
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle

_IN_INDUCTOR = re.compile(
    r'File "([^"]*torch/_inductor/(?!virtualized|ops_handler|utils)([\w/]+)\.py)", line (\d+)'
)
_MOST_QUERIES = 15
_GRAPH_KINDS: tuple[StepKind, ...] = ("pattern", "pass")
_LATER_KINDS: tuple[StepKind, ...] = ("codegen", "lowering", "decomposition")


@dataclass(frozen=True)
class Blame:
    report: Report  # of the compile that fails
    step: Step | None = None
    culprit: Culprit | None = None
    report_without: Report | None = None  # of the one that passes with the step off


def _raised_later(report: Report) -> Culprit | None:
    """The part of Inductor that raised, if that is after the steps that we can see."""
    failure = report.failure
    if not failure or failure.kind != "exception":
        return None
    if failure.during == "run" or "Compile" in failure.identity[0]:
        return None
    for path, part, line in _IN_INDUCTOR.findall(failure.text)[-1:]:
        return Culprit("codegen", re.sub("[_/]", " ", part), f"{path}:{line}", raised=True)
    return None


class CulpritSearch:
    def __init__(
        self, point: Checkpoint, oracle: Oracle, rate: Rate, announce: Callable[[str], None]
    ) -> None:
        self._point, self._oracle, self._rate, self._announce = point, oracle, rate, announce
        self._answers: dict[frozenset[Step], tuple[Verdict, Report]] = {}

    def blame(self, kinds: Sequence[StepKind] = (*_GRAPH_KINDS, *_LATER_KINDS)) -> Blame:
        verdict, report = self._answer([])
        if verdict != "same":  # nothing could be learnt from a compile that passes anyway
            return Blame(report)
        steps = [ran.step for ran in report.all(StepRan)]
        if any(step.kind == "lowering" for step in steps):
            steps += step_switches.codegen_steps(self._point.case.settings.device)
        raising = self._raising_step(report, kinds)
        groups = [[step for step in steps if step.kind == kind] for kind in kinds]
        if raising:
            # A lowering can raise because an earlier rewrite gave it a broken graph.
            earlier = [g for g in groups if g and g[0].kind in _GRAPH_KINDS]
            groups = [*([] if raising.kind in _GRAPH_KINDS else earlier), [raising]]
        step = next(filter(None, map(self._among, groups)), None)
        without = self._answer([step])[1] if step else None
        # Turning a lowering off changes all that follows, which can hide a later step's exception.
        may_be_hidden = not raising and "codegen" in kinds and (not step or step.kind == "lowering")
        if may_be_hidden and (late := _raised_later(report)):
            hider = Culprit(step.kind, step.name, "").subject if step else ""
            late = replace(late, queries=len(self._answers), hidden_by=hider)
            return Blame(report, step, late, without)
        if not (blamed := step or raising):
            return Blame(report)
        culprit = Culprit(
            blamed.kind,
            blamed.name,
            blamed.location,
            is_fixed_without=step is not None,
            raised=blamed == raising,
            queries=len(self._answers),
        )
        return Blame(report, blamed, culprit, without)

    def _raising_step(self, report: Report, kinds: Sequence[StepKind]) -> Step | None:
        raised, failure = report.last(StepRaised), report.failure
        if not (raised and failure and failure.kind == "exception" and raised.step.kind in kinds):
            return None
        # Otherwise torch caught it, and the failure is another.
        is_the_failure = raised.message.strip().partition("\n")[0][:80] in failure.text
        return raised.step if is_the_failure else None

    def _among(self, steps: list[Step], must_hold_it: bool = False) -> Step | None:
        """A step that is seen to fix the failure alone."""
        if not steps or len(self._answers) >= _MOST_QUERIES:
            return None
        verdict = "passes" if must_hold_it and len(steps) > 1 else self._answer(steps)[0]
        if verdict == "same" or len(steps) == 1:
            return steps[0] if verdict == "passes" else None
        first, second = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        return self._among(first) or self._among(second, must_hold_it=verdict == "passes")

    def _answer(self, steps: list[Step]) -> tuple[Verdict, Report]:
        off, point = frozenset(steps), self._point
        if off not in self._answers:
            what = steps[0].name if len(steps) == 1 else f"{len(steps)} steps"
            self._announce(f"Explaining: {f'with {what} off' if steps else 'recording the steps'}")
            config = dict(point.case.settings.config)
            for step in steps:
                config |= step_switches.config_without(step) if step.kind == "codegen" else {}
            case = replace(point.case, settings=replace(point.case.settings, config=config))
            plain = replace(self._oracle.query(case, point.failure), in_full=True)
            query = StepQuery(**vars(plain), off=off)
            outcome = flakiness.insisting(self._oracle, query, self._rate)
            self._answers[off] = query.verdict(outcome), outcome.report
        return self._answers[off]
