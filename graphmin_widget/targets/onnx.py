"""`torch.onnx.export(dynamo=True)`, then ONNX Runtime."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import torch

from graphmin_widget._torch.compiler_output import GeneratedCode
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Period
from graphmin_widget.checks.report import Emit
from graphmin_widget.targets.exporter import Exporter, Hook, before
from graphmin_widget.targets.target import Stage

ONNX_OPTIONS = ("opset_version", "optimize", "custom_translation_table")


class Onnx(Exporter):
    name = "ONNX Runtime"
    issue_tag = "ONNX"
    packages = ("onnx", "onnxscript", "onnxruntime")
    keeps_state, may_ignore_guards = False, True

    @staticmethod
    def applies(settings: Settings, check: Check) -> bool:
        return settings.backend == "onnx"

    def deploy_lines(self, printer: Printer, arguments: str) -> list[str]:
        given = self.with_options(printer, f"{arguments}, dynamo=True, verbose=False", ONNX_OPTIONS)
        evaluator = ".call_reference" if self.settings.options.get("reference_evaluator") else ""
        return [f"return torch.onnx.export({given}){evaluator}"]

    def milestones(self) -> dict[Period, Hook]:
        return {
            "codegen": (torch.export.ExportedProgram, "run_decompositions"),
            "run": (torch.onnx.ONNXProgram, "__call__"),
        }

    @contextlib.contextmanager
    def observed(self, off: Collection[Step], emit: Emit) -> Iterator[None]:
        def show(program: Any, *_: Any) -> None:
            emit(GeneratedCode(tuple(map(_line, program.model.graph))))

        with super().observed(off, emit), before(self.milestones()["run"], show):
            yield

    def earlier_stages(self) -> list[Stage]:
        """ONNX's own evaluator shows whether the model is wrong before the runtime gets it."""
        evaluated = self.settings.options | {"reference_evaluator": True}
        stages = {"the ONNX exporter": evaluated | {"optimize": False}}
        if self.settings.options.get("optimize", True):
            stages["the ONNX optimizer"] = evaluated
        own = (
            Stage(name, "onnx", options=given, is_partial=True) for name, given in stages.items()
        )
        return [*super().earlier_stages(), *own]

    def switches(self) -> dict[str, Any]:
        return {"optimize": False} if self.settings.options.get("optimize", True) else {}


def _line(node: Any) -> tuple[str, str]:
    results = ", ".join(value.name for value in node.outputs)
    arguments = [value.name if value else "None" for value in node.inputs]
    arguments += [f"{name}={each.value!s:.60}" for name, each in node.attributes.items()]
    trace = node.metadata_props.get("pkg.torch.onnx.stack_trace", "")
    return f"{results} = {node.op_type}({', '.join(arguments)})".replace("\n", " "), trace
