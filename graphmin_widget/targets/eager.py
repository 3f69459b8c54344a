"""No compiler. On an accelerator, results are compared with the CPU's."""

import contextlib
from collections.abc import Callable

from graphmin_widget.case.literals import Printer, quoted
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import is_accelerator
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Kind, Period
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets.target import EAGER_STAGE, Stage, Target


class Eager(Target):
    name = EAGER_STAGE.name
    compiles = False
    compares_devices = True

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend is None

    def expression(self, printer: Printer) -> str:
        return "fn"

    def reference(self, program: Program, kinds: tuple[Kind, ...]) -> Observation | None:
        if not is_accelerator(self.settings.device) or "mismatch" not in kinds:
            return None
        on_cpu = Program(moved_to(program.case, "cpu"))
        with global_state.applied(on_cpu.case.settings), on_cpu.loaded():
            return on_cpu.run(on_cpu.function)

    def compiling(
        self, enter: Callable[[Period], None], emit: Emit
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def earlier_stages(self) -> list[Stage]:
        return []

    def script_comparison(self, printer: Printer) -> list[str]:
        return [
            'device = "cpu"',
            "expected = run(fn)",
            f"device = {quoted(self.settings.device)}",
            "actual = run(fn).cpu()",
        ]
