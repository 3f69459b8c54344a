"""Jobs that get a case from a model that is exported, and that export the model as a whole."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch import compiled
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing import other_sizes, tracer, whole_model
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.export_tracer import ExportTracer
from graphmin_widget.capturing.graph_capture import GraphRan, reporting_users_line
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.restoring import SEED
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Emit, Report
from graphmin_widget.runtime import global_state
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import RUNS_WITH_STATE, Exporter
from graphmin_widget.targets.target import indented


def trace(source: Call | PackedCall, folder: Path | None, exports: bool, emit: Emit) -> None:
    """Emits the calls that eager mode makes, or with `exports` those that export records."""
    messages: list[object] = []
    with opened(source, folder) as (call, watch), reporting_users_line(emit):
        if exports:
            keywords = _target(call).export_options | {"dynamic_shapes": call.dynamic_shapes}
            program = torch.export.export(
                _as_module(call.model), call.args, call.kwargs, **keywords
            )
            call = replace(call, model=program.module(check_guards=False))
        with compiled.redirected(lambda _: None):
            outputs = ExportTracer(call, folder, messages.append, watch).run()
        if case := tracer.traced_case(Report(messages, "finished", 0), call.settings):
            graph = case.graph
            returns = tuple(ref for ref in outputs if ref.name in graph) or graph.returns
            case = Case(Graph(graph.nodes, returns), case.inputs, case.settings)
            emit(GraphRan(0, other_sizes.with_dynamic_facts(case)))


def compare(source: Call | PackedCall, check: Check, emit: Emit) -> None:
    """Emits `Differs` if the whole exported model's results are far from eager mode's."""
    expected, again = _outputs(source, False), _outputs(source, False)
    with reporting_users_line(emit):
        actual = _outputs(source, True)
    is_comparable = not whole_model.difference(again, expected, Check())
    if is_comparable and (
        how := whole_model.difference(actual, expected, check, whole_model.ROUNDING)
    ):
        emit(whole_model.Differs(f"mismatch: {how}"))


def _outputs(source: Call | PackedCall, is_exported: bool) -> list[Any]:
    with opened(source) as (call, _):
        model, target, outputs = call.model, _target(call), []
        if is_exported:
            model = _deployed(call, target)
        else:  # a second seed shows whether the results are random
            global_state.seed(SEED + torch.Generator().seed() % 2**31, call.settings.device)
        for _ in range(RUNS_WITH_STATE if target.keeps_state else 1):
            returned = tree_leaves(model(*call.args, **call.kwargs))
            outputs += [v.detach().to("cpu", copy=True) for v in returned if torch.is_tensor(v)]
        return outputs


def _deployed(call: Call, target: Exporter) -> Any:
    """Runs the target's own lines on the user's model."""
    printer = Printer()
    body = target.deploy_lines(printer, "model, args, kwargs=kwargs, dynamic_shapes=shapes")
    lines = [f"import {module}" for module in ("torch", *printer.imports)]
    lines += ["def exported(model, args, kwargs, shapes):", *indented(body)]
    exec(compile("\n".join(lines), __file__, "exec"), scope := dict(printer.foreign))
    return scope["exported"](_as_module(call.model), call.args, call.kwargs, call.dynamic_shapes)


def _target(call: Call) -> Exporter:
    target = target_of(call.settings)
    assert isinstance(target, Exporter)
    return target


def _as_module(model: Any) -> torch.nn.Module:
    if isinstance(model, torch.nn.Module):
        return model
    return type("Model", (torch.nn.Module,), {"forward": staticmethod(model)})().eval()
