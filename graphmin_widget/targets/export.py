"""`torch.export.export`, then `run_decompositions`, then the exported module."""

import torch

from graphmin_widget.case.literals import Printer
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Period
from graphmin_widget.targets.exporter import Exporter, Hook
from graphmin_widget.targets.target import EAGER_STAGE, Stage


class Export(Exporter):
    name = "run_decompositions"

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == "export"

    def deploy_lines(self, printer: Printer, arguments: str) -> list[str]:
        decomposing = (
            ".run_decompositions()" if self.settings.options.get("decompose", True) else ""
        )
        return [
            f"program = {self.export_call(printer, arguments)}",
            f"return program{decomposing}.module()",
        ]

    def milestones(self) -> dict[Period, Hook]:
        program = torch.export.ExportedProgram
        return {"codegen": (program, "run_decompositions"), "run": (program, "module")}

    def earlier_stages(self) -> list[Stage]:
        options = self.export_options | {"decompose": False}
        advice = "without calling `run_decompositions`"
        return [EAGER_STAGE, Stage("torch.export", "export", True, (), options, advice)]
