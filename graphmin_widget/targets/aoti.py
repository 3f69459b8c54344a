"""AOTInductor: export, build a package, load it and run it."""

import contextlib
from collections.abc import Collection

from graphmin_widget._torch import compiler_output, export_specs
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Period
from graphmin_widget.checks.report import Emit
from graphmin_widget.targets.exporter import EXPORT_OPTIONS, Exporter, Hook


class Aoti(Exporter):
    name = "AOTInductor"
    issue_tag = "AOTI"
    uses_inductor = True

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == "aoti"

    def deploy_lines(self, printer: Printer, arguments: str) -> list[str]:
        printer.imports.add("torch._inductor")
        configs = {k: v for k, v in self.settings.options.items() if k not in EXPORT_OPTIONS}
        given = f", inductor_configs={printer(configs)}" if configs else ""
        return [
            f"program = {self.export_call(printer, arguments)}",
            f"package = torch._inductor.aoti_compile_and_package(program{given})",
            "return torch._inductor.aoti_load_package(package)",
        ]

    def milestones(self) -> dict[Period, Hook]:
        return {"codegen": export_specs.packager(), "run": export_specs.package_builder()}

    def observed(
        self, off: Collection[Step], emit: Emit
    ) -> contextlib.AbstractContextManager[None]:
        return compiler_output.collected(emit)
