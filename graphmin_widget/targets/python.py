"""Python source, which does its own compiling. It must pass with the compiler off."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import compiled, config, dynamo_errors, dynamo_events, tracebacks
from graphmin_widget.case import statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import FunctionSource, function_source
from graphmin_widget.case.whole_script import has_backend, has_notes, whole_script
from graphmin_widget.checks import python_failures
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import KINDS, missing_error
from graphmin_widget.checks.report import Disqualified, Emit, Entered
from graphmin_widget.runtime import scratch_program
from graphmin_widget.runtime.scratch_program import Enough, ScratchProgram
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.targets.running import Plan, Resurveyed
from graphmin_widget.targets.target import Stage, Target


class Python(Target):
    name = "the program's own backend or exporter"
    uses_dynamo = True

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == statements.BACKEND

    def source(self, case: Case) -> FunctionSource:
        return whole_script(case.graph, self._prelude(case))

    def shown(self, case: Case) -> FunctionSource:
        return function_source(case.graph)

    def script(self, case: Case, failure: Failure) -> str:
        return KINDS[failure.kind].python_script(case.graph, self._prelude(case), failure)

    def failures(self, case: Case, plan: Plan, emit: Emit) -> list[Failure]:
        with scratch_program.in_scratch(case, self.source(case)) as program, config.restored():
            trace, expected, in_eager = SourceTrace(program), [], None
            try:
                expected = trace.run()
            except Exception as error:
                in_eager = python_failures.of_error(error, "eager", program, self.check)
                if plan.kinds != ("missing_error",):
                    return [in_eager]
            emit(Resurveyed(facts := trace.facts()))
            if not trace.sites or (plan.kinds == ("missing_error",) and not in_eager):
                return []
            emit(Entered("run"))
            try:
                with self._events(program, plan) as found:
                    actual = run_compiled(program, self.settings.options.get("backend"))
            except Exception as error:
                if trace.was_cut_short and not tracebacks.passes_through_export(
                    error.__traceback__
                ):
                    emit(Disqualified("it fails after an export, where nothing can be compared"))
                    return []
                failure = python_failures.of_error(error, "run", program, self.check)
                return [] if in_eager else [_named_like(failure, plan.chased)]
            if in_eager or self.check.is_about_python:
                return [missing_error.as_missing(in_eager)] if in_eager else found
            is_loose = has_backend(case.graph.with_facts(facts))
            failure = python_failures.of_notes(actual, expected, self.check, is_loose)  # type: ignore[assignment]
            if failure and python_failures.of_notes(
                SourceTrace(program).run(), expected, self.check, is_loose
            ):
                emit(Disqualified("its results differ between two runs without the compiler too"))
                return []
            return [_named_like(failure, plan.chased)] if failure else []

    def _prelude(self, case: Case) -> list[str]:
        draws_alike = has_notes(case.graph) and has_backend(case.graph)
        return list(dynamo_errors.SAME_RANDOM_NUMBERS) if draws_alike else []

    @contextlib.contextmanager
    def _events(self, program: ScratchProgram, plan: Plan) -> Iterator[list[Failure]]:
        """Collects graph breaks or recompiles, and ends the program at the one that is wanted."""
        found: list[Failure] = []

        def tell(event: dynamo_events.DynamoEvent) -> None:
            if event.kind in self.check.kinds:
                found.append(failure := python_failures.of_event(event, program))
                if self.check.wants(failure) and failure.is_same_as(plan.chased or failure):
                    raise Enough

        with dynamo_events.noticed(tell):
            yield found

    def earlier_stages(self) -> list[Stage]:
        names = {"Dynamo": "eager", "AOTAutograd": "aot_eager"}
        return [
            Stage(
                name,
                statements.BACKEND,
                True,
                (),
                {"backend": backend},
                f"with `backend={backend!r}`",
            )
            for name, backend in names.items()
        ]


def _named_like(failure: Failure, chased: Failure | None) -> Failure:
    is_vague = python_failures.is_vague(failure)
    return (
        replace(failure, title=chased.title)
        if is_vague and chased and failure.is_same_as(chased)
        else failure
    )


def run_compiled(program: ScratchProgram, backend: str | None = None) -> list[Any]:
    """With `backend`, that replaces the backend of every compiled function."""

    def replaced(own: dict[str, Any]) -> dict[str, Any]:
        return own | {"backend": backend, "options": None, "mode": None}

    # Only a program whose results are compared with eager mode's must draw the same numbers.
    is_compared = program.note or has_notes(program.case.graph)
    draws = {"torch._inductor.config.fallback_random": True} if is_compared else {}
    torch.compiler.reset()  # this is a worker, and an earlier run must teach Dynamo nothing
    with (
        config.patched(config.caching_afresh() | draws),
        compiled.redirected(replaced) if backend else contextlib.nullcontext(),
    ):
        return program.run()
