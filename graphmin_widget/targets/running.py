"""Runs one case with a target: first the reference, then the compiled function, then the checks."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from graphmin_widget._torch.inductor_progress import PastTheFailure
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Facts
from graphmin_widget.checks import (
    node_errors,
    properties,
    right_values,
)
from graphmin_widget.checks.failure import PERIODS, Failure, Kind, Period
from graphmin_widget.checks.kinds import KINDS, exception, missing_error
from graphmin_widget.checks.kinds.kind import Results
from graphmin_widget.checks.report import Emit, Entered
from graphmin_widget.runtime import accelerators
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program

if TYPE_CHECKING:
    from graphmin_widget.targets.target import Target


@dataclass(frozen=True)
class Plan:
    """What to look for in a case, and how many times to run it."""

    kinds: tuple[Kind, ...]
    stop_after: Period | None = None  # a candidate that gets past this period has passed
    runs: int = 1  # a graph that passes is run again, without compiling, up to this many times
    seconds_to_rerun: float = 0
    repeat: int = 0  # how many times the same case has been tried before
    chased: Failure | None = None
    measures_nodes: bool = False

    @property
    def compares_properties(self) -> bool:
        """A cut returns values whose strides nobody was promised, so only when they are chased."""
        return not self.chased or bool(self.chased.difference and self.chased.difference.aspect)


@dataclass(frozen=True)
class Resurveyed:
    """The facts about the nodes of an edited graph."""

    facts: dict[str, Facts]


@dataclass(frozen=True)
class NotCompared:
    """There is no eager result to compare with."""

    reason: str


@dataclass(frozen=True)
class RanAgain:
    """The compiled graph passed, and is being run once more."""


class CaseRun:
    def __init__(self, target: "Target", case: Case, plan: Plan, emit: Emit) -> None:
        self._target, self._plan, self._emit = target, plan, emit
        self._program = Program(case, target.source(case))
        self._during: Period = "eager"
        self._compiled: Callable[..., Any] | None = None
        self._expected: Observation | None = None
        self._seconds_to_run = 0.0  # an estimate
        self._properties: list[properties.Properties] = []  # of each run
        if plan.compares_properties and target.uses_dynamo:
            self._program.on_run = self._note_properties

    def failures(self) -> list[Failure]:
        with self._program.loaded(), contextlib.suppress(PastTheFailure):
            found = self._once(is_first=True)
            deadline = time.monotonic() + self._plan.seconds_to_rerun
            for _ in range(self._plan.runs - 1):
                start = time.monotonic()
                if found or start + self._seconds_to_run > deadline:
                    break
                self._emit(RanAgain())
                found = self._once(is_first=False)
                self._seconds_to_run = time.monotonic() - start
            return (
                found if self._during == "eager" else list(map(self._target.with_evidence, found))
            )
        return []

    def _once(self, is_first: bool) -> list[Failure]:
        program, start = self._program, time.monotonic()
        kinds = [KINDS[name] for name in self._plan.kinds]
        with contextlib.ExitStack() as stack:
            blocks = (kind.while_running for kind in kinds if kind.while_running)
            collected = [stack.enter_context(block(program)) for block in blocks]
            try:
                # The reference goes first: an error there is not the compiler's fault.
                if is_first and not collected:  # or what it does would be collected too
                    self._expected = self._reference()
                    self._seconds_to_run = time.monotonic() - start
                actual = self._run_compiled()
                if self._expected is None:
                    self._seconds_to_run = time.monotonic() - start
            except Exception as error:
                error = accelerators.first_error(error, program.case.settings.device)
                return self._raised(exception.describe(error, self._during, program))
        # Outside the `try`, so that a fault in comparing is never taken for the user's.
        case, target, expected = program.case, self._target, self._expected
        runs = target.runs_per_call(case)
        results = Results(case, target.check, actual, expected, self._properties, runs, self._emit)
        found = [each for kind in kinds for each in kind.in_results(results)]
        if expected is not None and self._plan.measures_nodes:
            self._emit(node_errors.between(expected, actual))
        if found and found[0].kind == "mismatch" and target.uses_inductor and not self._plan.chased:
            with contextlib.suppress(Exception):  # the search can do without this hint
                self._emit(right_values.in_kernels(case, self._run_compiled))
        return sum(collected, found)

    def _raised(self, failure: Failure) -> list[Failure]:
        may_be_missing = self._target.compiles and "missing_error" in self._plan.kinds
        if may_be_missing and failure.during == "eager" and not failure.is_fatal:
            try:
                self._run_compiled()
            except Exception:
                self._during = "eager"
                return [] if self._plan.kinds == ("missing_error",) else [failure]
            return [missing_error.as_missing(failure), failure]
        return [failure]

    def _note_properties(self, seen: Observation) -> None:
        single = {key: values[0] for key, values in seen.items() if len(values) == 1}
        named = (
            {n: v for (p, n), v in single.items() if p == place} for place in ("output", "input")
        )
        self._properties[1:] = [properties.of(*named)]

    def _reference(self) -> Observation | None:
        """A compiled graph can fit where eager mode does not, and that is no bug."""
        try:
            return self._target.reference(self._program, self._plan.kinds)
        except torch.OutOfMemoryError as error:
            if not self._target.compiles:
                raise
            self._emit(NotCompared(str(error)))
        return None

    def _run_compiled(self) -> Observation:
        target, program = self._target, self._program
        chased = self._plan.chased if self._plan.stop_after else None
        with target.compiling(self._enter, self._emit), target.shortcut(chased):
            compiled = self._compiled = self._compiled or program.evaluate(target.expression)
            for _ in range(target.calls - 1):
                program.run(compiled, marks=target.uses_dynamo)
            return program.run(compiled, marks=target.uses_dynamo)

    def _enter(self, period: Period) -> None:
        last, order = self._plan.stop_after, PERIODS.index
        if last and order(period) > order(last) and self._during != "eager":
            raise PastTheFailure
        self._during = max(self._during, period, key=order)
        self._emit(Entered(self._during))
