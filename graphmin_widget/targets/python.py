"""Python source, which does its own compiling. It must pass with the compiler off."""

import contextlib
from typing import Any

import torch

from graphmin_widget._torch import compiled, config, dynamo_errors
from graphmin_widget.case import statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import FunctionSource
from graphmin_widget.case.whole_script import RUN, has_backend, has_notes, whole_script
from graphmin_widget.checks import python_failures
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.report import Emit, Entered
from graphmin_widget.runtime import scratch_program
from graphmin_widget.runtime.scratch_program import ScratchProgram
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.targets.running import Disqualified, Plan, Resurveyed
from graphmin_widget.targets.target import Stage, Target

_COMPARISON = """
with torch.compiler.set_stance("force_eager"):
    expected = {run}()
actual = {run}()
assert len(actual) == len(expected), f"mismatch: {{actual}}, expected {{expected}}"
for got, want in zip(actual, expected):
    if isinstance(want, str):
        assert got == want, f"mismatch: {{got}}, expected {{want}}"
    else:
        message = "mismatch: {{}}".format
        torch.testing.assert_close(got, want, {tolerances}equal_nan=True, msg=message)
"""


class Python(Target):
    name = "the program's own backend or exporter"
    uses_dynamo = True

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == statements.BACKEND

    def source(self, case: Case) -> FunctionSource:
        prelude = [dynamo_errors.ON_RECOMPILE] if "recompile" in self.check.kinds else []
        if has_notes(case.graph) and has_backend(case.graph):
            prelude += dynamo_errors.SAME_RANDOM_NUMBERS
        block = dynamo_errors.ON_GRAPH_BREAK if "graph_break" in self.check.kinds else ""
        return whole_script(case.graph, prelude, block)

    def script(self, case: Case, failure: Failure) -> str:
        text, where = self.source(case).text, failure.difference
        if not where:
            return text
        tolerances = (
            f"rtol={where.rtol:g}, atol={where.atol:.2g}, " if where.rtol or where.atol else ""
        )
        return f"{text}\n{_COMPARISON.format(run=RUN, tolerances=tolerances)}"

    def failures(self, case: Case, plan: Plan, emit: Emit) -> list[Failure]:
        with scratch_program.in_scratch(case, self.source(case)) as program, config.restored():
            trace = SourceTrace(program)
            try:
                expected = trace.run()
            except Exception as error:
                return [python_failures.of_error(error, "eager", program, self.check)]
            emit(Resurveyed(facts := trace.facts()))
            if not trace.sites:
                return []
            emit(Entered("run"))
            try:
                actual = run_compiled(program, self.settings.options.get("backend"))
            except Exception as error:
                return [python_failures.of_error(error, "run", program, self.check)]
            is_loose = has_backend(case.graph.with_facts(facts))
            failure = python_failures.of_notes(actual, expected, self.check, is_loose)
            if failure and python_failures.of_notes(
                SourceTrace(program).run(), expected, self.check, is_loose
            ):
                emit(Disqualified("its results differ between two runs without the compiler too"))
                return []
            return [failure] if failure else []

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


def run_compiled(program: ScratchProgram, backend: str | None = None) -> list[Any]:
    """With `backend`, that replaces the backend of every compiled function."""

    def replaced(own: dict[str, Any]) -> dict[str, Any]:
        return own | {"backend": backend, "options": None, "mode": None}

    torch.compiler.reset()  # this is a worker, and an earlier run must teach Dynamo nothing
    with (
        config.patched(config.caching_afresh() | {"torch._inductor.config.fallback_random": True}),
        compiled.redirected(replaced) if backend else contextlib.nullcontext(),
    ):
        return program.run()
