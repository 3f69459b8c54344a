"""The base class of targets. A target runs a case, and prints the script that does the same.

Both use `expression`, so the script always compiles the case the way the search did.
"""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from graphmin_widget._torch.compiler_steps import Step, StepKind
from graphmin_widget.case.case import Case
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import FunctionSource, function_source
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, Kind, Period
from graphmin_widget.checks.kinds.kind import ScriptParts, indented
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets.running import CaseRun, Plan


@dataclass(frozen=True)
class Stage:
    """A way to run a case that stops short of the target, such as Dynamo with no backend."""

    name: str
    backend: str | None
    is_usable: bool = False  # it is worth recommending as a workaround
    step_kinds: tuple[StepKind, ...] = ()  # the kinds of step that it shares with the target
    options: dict[str, Any] = field(default_factory=dict, compare=False)
    advice: str = ""  # how a user chooses it, if not by `backend`
    is_partial: bool = False  # it does not support everything, so another error says nothing


EAGER_STAGE = Stage("eager mode", None)


class Target:
    """The defaults suit a compiler that takes `fn` and returns something to call in its place."""

    name: str  # the name of its last stage, used in explanations
    compiles = True
    uses_dynamo = False
    uses_inductor = False
    exports = False  # it takes a module, its example inputs and `dynamic_shapes`
    routes: tuple[str, ...] = ("dynamo", "eager", "again")  # of `finding/plan.py`
    takes_modules = True  # as arguments of `fn`
    compares_devices = False  # its reference is the CPU, and not eager mode
    packages: tuple[str, ...] = ()  # besides torch, that it needs
    issue_tag = ""  # PyTorch's general issue form is used if there is one
    shares_compiles = False  # it compiles unconnected parts of a graph as it would each alone
    calls = 1  # how often the compiled function is called before its result counts

    def __init__(self, settings: Settings, check: Check) -> None:
        self.settings, self.check = settings, check

    @property
    def needs_warm_up(self) -> bool:
        return self.uses_dynamo or self.exports

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        raise NotImplementedError

    def source(self, case: Case) -> FunctionSource:
        """The text that defines `fn`."""
        return function_source(case.graph)

    def shown(self, case: Case) -> FunctionSource:
        """The text that the user reads as the result."""
        return self.source(case)

    def expression(self, printer: Printer) -> str:
        """The Python expression that compiles `fn`."""
        raise NotImplementedError

    # Running.

    def failures(self, case: Case, plan: Plan, emit: Emit) -> list[Failure]:
        return CaseRun(self, case, plan, emit).failures()

    def require_installed(self) -> None:
        """Raises if this process lacks the compiler, so that is not taken for the user's bug."""

    def reference(self, program: Program, kinds: tuple[Kind, ...]) -> Observation | None:
        """What the compiled result is compared with."""
        return program.run(program.function)

    def compiling(
        self, enter: Callable[[Period], None], emit: Emit
    ) -> contextlib.AbstractContextManager[None]:
        """The block around compiling and running. It calls `enter` as each period begins."""
        enter("run")
        return contextlib.nullcontext()

    def shortcut(self, chased: Failure | None) -> contextlib.AbstractContextManager[None]:
        """A block in which the compiler skips work that `chased` cannot depend on."""
        return contextlib.nullcontext()

    def runs_per_call(self, case: Case) -> int:
        """How many times one call of `fn` runs the graph."""
        return 1

    def with_evidence(self, failure: Failure) -> Failure:
        """Adds what only this compiler can say about a failure that has just happened."""
        return failure

    # Explaining.

    def earlier_stages(self) -> list[Stage]:
        return [EAGER_STAGE]

    def observed(
        self, off: Collection[Step], emit: Emit
    ) -> contextlib.AbstractContextManager[None]:
        """A block in which the compiler reports its steps and output, and skips those in `off`."""
        return contextlib.nullcontext()

    def switches(self) -> dict[str, Any]:
        """Options or config entries that each turn off one optimisation. Cheapest first."""
        return {}

    # Printing.

    def config_for_check(self) -> dict[str, Any]:
        """The config entries that the check relies on, so that no edit may drop them."""
        return {}

    def config_to_compile_afresh(self) -> dict[str, Any]:
        """The config entries that make a script compile instead of loading from a cache."""
        return {}

    def script_run(self, script: ScriptParts) -> list[str]:
        """The lines from making the inputs to calling the compiled function."""
        compiled = self.expression(script.printer)
        if self.calls == 1:
            gap = [""] if script.input_lines else []
            return [*script.input_lines, *gap, *script.call(compiled)]
        body = indented([*script.input_lines, *script.call("compiled_fn")])
        return [f"compiled_fn = {compiled}", f"for _ in range({self.calls}):", *body]

    def script_comparison(self, printer: Printer) -> list[str]:
        """The lines that set `expected` and `actual`, given a function `run(f)`."""
        compiled = self.expression(printer)
        if self.calls == 1:
            return ["expected = run(fn)", f"actual = run({compiled})"]
        loop = [f"for _ in range({self.calls}):", "    actual = run(compiled_fn)"]
        return ["expected = run(fn)", f"compiled_fn = {compiled}", *loop]
