"""What the targets that export a module have in common.

`fn` builds the module, passes it to a function `deploy`, and calls what that returns. Without
`deploy` it calls the module itself, so the same `fn` is also the reference.
"""

import contextlib
import importlib.util
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch

from graphmin_widget._torch import compiler_output, config
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.case import export_dims
from graphmin_widget.case.case import Case
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.source import FunctionSource, module_source
from graphmin_widget.case.values import TensorValue
from graphmin_widget.checks.failure import Kind, Period
from graphmin_widget.checks.kinds.kind import indented
from graphmin_widget.checks.report import Emit
from graphmin_widget.errors import GraphminError
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets.target import EAGER_STAGE, Stage, Target

EXPORT_OPTIONS = (
    "strict",
    "prefer_deferred_runtime_asserts_over_guards",
    "preserve_module_call_signature",
)
RUNS_WITH_STATE = 3
_STATE = ("parameter", "buffer", "attribute")
Hook = tuple[Any, str]  # an object, and the name of its function


class Exporter(Target):
    exports, takes_modules = True, False
    routes = ("export", "source")
    issue_tag = "export"
    may_ignore_guards = False  # it gives a result for a size that export has ruled out
    keeps_state = True  # what the module changes in itself, or in its inputs, lasts

    def deploy_lines(self, printer: Printer, arguments: str) -> list[str]:
        """The body of `exported`. `arguments` are the module, its inputs and their shapes."""
        raise NotImplementedError

    def milestones(self) -> dict[Period, Hook]:
        """The function whose call begins each later period."""
        raise NotImplementedError

    def export_call(self, printer: Printer, arguments: str) -> str:
        return f"torch.export.export({self.with_options(printer, arguments, EXPORT_OPTIONS)})"

    def with_options(self, printer: Printer, arguments: str, names: Collection[str]) -> str:
        given = {name: value for name, value in self.settings.options.items() if name in names}
        return ", ".join(filter(None, [arguments, printer.arguments((), given)]))

    def source(self, case: Case) -> FunctionSource:
        held = _held(case)
        source, kind = module_source(case.graph, held)
        state = [text for text, node in source.parameters.items() if node.name in held]
        passed = {t: case.inputs[n.name] for t, n in source.parameters.items() if t not in state}
        scale = case.settings.example_scale
        dims = {text: export_dims.in_force(value, scale) for text, value in passed.items()}
        arguments = "model, inputs"
        if any(dims.values()):
            arguments += f", dynamic_shapes={_tuple(map(_shape, dims.values()))}"
        example = _tuple(_example(text, dims[text], scale) for text in passed)
        # Only what the graph changes in place has to be copied.
        fresh = (f"{t}.clone()" if v.owner in case.written else t for t, v in passed.items())
        body = [f"_model = _deploy({kind}({', '.join(state)}).eval(), {example})"]
        if (runs := self.runs_per_call(case)) > 1:
            body += [f"for _ in range({runs - 1}):", f"    _model({', '.join(fresh)})"]
        lines = [
            "def exported(model, inputs):",
            *indented(self.deploy_lines(source.printer, arguments)),
            "",
            "",
            f"def fn({', '.join([*source.parameters, '_deploy=lambda model, inputs: model'])}):",
            *indented([*body, f"return _model({', '.join(passed)})"]),
        ]
        return replace(source, text="\n".join([source.text, "", *lines, ""]))

    def expression(self, printer: Printer) -> str:
        printer.imports.add("functools")
        return "functools.partial(fn, _deploy=exported)"

    def runs_per_call(self, case: Case) -> int:
        state = (case.inputs[name] for name, role in _held(case).items() if role in _STATE)
        changes_state = any(getattr(value, "owner", "") in case.written for value in state)
        return RUNS_WITH_STATE if changes_state and self.keeps_state else 1

    def require_installed(self) -> None:
        if missing := [name for name in self.packages if not importlib.util.find_spec(name)]:
            raise GraphminError(
                f"backend={self.settings.backend!r} needs {', '.join(missing)}. Install what it "
                f'needs with: pip install "graphmin-widget[{self.settings.backend}]"'
            )

    def reference(self, program: Program, kinds: tuple[Kind, ...]) -> Observation:
        """What is exported has its own copy of the state, so only later results can show that."""
        hidden = _held(program.case) if self.keeps_state else program.case.inputs
        seen = program.run(program.function)
        return {k: values for k, values in seen.items() if k[0] != "input" or k[1] not in hidden}

    @contextlib.contextmanager
    def compiling(self, enter: Callable[[Period], None], emit: Emit) -> Iterator[None]:
        enter("compile")
        with contextlib.ExitStack() as stack:
            stack.enter_context(config.patched(config.ALWAYS_COMPILE))
            for period, hook in self.milestones().items():
                stack.enter_context(before(hook, lambda *_, period=period: enter(period)))
            yield

    def observed(
        self, off: Collection[Step], emit: Emit
    ) -> contextlib.AbstractContextManager[None]:
        def show(program: torch.export.ExportedProgram, *_: Any) -> None:
            emit(compiler_output.AtenGraph(compiler_output.graph_lines(program.graph)))

        return before((torch.export.ExportedProgram, "run_decompositions"), show)

    def earlier_stages(self) -> list[Stage]:
        return [EAGER_STAGE, Stage("torch.export", "export", options=self.export_options)]

    @property
    def export_options(self) -> dict[str, Any]:
        return {k: value for k, value in self.settings.options.items() if k in EXPORT_OPTIONS}


@contextlib.contextmanager
def before(hook: Hook, act: Callable[..., None]) -> Iterator[None]:
    """Calls `act` with the arguments of each call that this thread makes to the function."""
    original, thread = getattr(*hook), threading.get_ident()

    def announcing(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            act(*args)
        return original(*args, **kwargs)

    with mock.patch.object(*hook, announcing):
        yield


def _held(case: Case) -> dict[str, str]:
    """The role of each input that belongs to the module. Exporters take only tensors as inputs."""
    roles = {
        name: value.role if isinstance(value, TensorValue) else "attribute"
        for name, value in case.inputs.items()
    }
    return {name: role for name, role in roles.items() if role in _STATE}


def _tuple(items: Any) -> str:
    texts = list(items)
    return f"({', '.join(texts)}{',' if len(texts) == 1 else ''})"


def _shape(dims: dict[int, Any]) -> str:
    entries = (f"{index}: {export_dims.source_of(*dim)}" for index, dim in dims.items())
    return f"{{{', '.join(entries)}}}" if dims else "None"


def _example(text: str, dims: dict[int, Any], scale: float) -> str:
    for index, (_, size) in dims.items() if scale != 1 else ():
        text = (
            f"torch.cat([{text}] * 2, {index})"
            if scale > 1
            else f"{text}.narrow({index}, 0, {size})"
        )
    return f"{text}.contiguous()" if dims and scale < 1 else text
