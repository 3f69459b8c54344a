"""The user's own function `(gm, inputs) -> bool`, which does any compiling itself."""

from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds.kind import ScriptParts
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state
from graphmin_widget.targets.running import Plan
from graphmin_widget.targets.target import Stage, Target


class Predicate(Target):
    name = ""
    compiles = False

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return check.predicate is not None

    def failures(self, case: Case, plan: Plan, emit: Emit) -> list[Failure]:
        predicate = self.check.predicate
        assert predicate
        if plan.repeat:  # or it would draw the same random numbers each time
            global_state.seed(SEED + plan.repeat, case.settings.device)
        return [predicate_failure(predicate)] if predicate(*to_fx(case)) else []

    def earlier_stages(self) -> list[Stage]:
        return []

    def script_run(self, script: ScriptParts) -> list[str]:
        script.printer.imports.add("sys")
        predicate = script.printer(self.check.predicate)
        call = f"{predicate}(torch.fx.symbolic_trace(fn), [{script.arguments}])"
        test = [f"if {call}:", '    sys.exit("the check fails")']
        return [*script.input_lines, "", *script.in_blocks(test)]


def predicate_failure(predicate: object) -> Failure:
    name = getattr(predicate, "__name__", "").replace("<lambda>", "") or "the check"
    return Failure("custom", f"{name} returned True", "Your check fails", headline="check fails")
