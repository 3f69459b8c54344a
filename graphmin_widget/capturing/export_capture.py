"""Jobs that get a case from a model that is exported, and that export the model as a whole."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch import compiled, export_specs
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing import other_sizes, tracer, whole_model
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.export_tracer import ExportTracer
from graphmin_widget.capturing.graph_capture import GraphRan, reporting_users_line
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.restoring import Everything, Restorer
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
            module = _as_module(call.model)
            program = torch.export.export(module, call.args, call.kwargs, **keywords)
            call = replace(call, model=program.module(check_guards=False))
        with compiled.redirected(lambda _: None):
            outputs = ExportTracer(call, folder, messages.append, watch).run()
        if case := tracer.traced_case(Report(messages, "finished", 0), call.settings):
            graph = case.graph
            returns = tuple(ref for ref in outputs if ref.name in graph) or graph.returns
            # A graph has no submodules, whose signatures could be kept.
            settings = case.settings.without([("options", "preserve_module_call_signature")])
            case = Case(Graph(graph.nodes, returns), case.inputs, settings)
            emit(GraphRan(0, other_sizes.with_dynamic_facts(case)))


def compare(source: Call | PackedCall, check: Check, later: tuple[Any, ...], emit: Emit) -> None:
    """Exports the whole model, and compares it with eager mode.

    It tries the example, the `later` arguments, and sizes on both sides of each of export's guards.
    """
    with opened(source) as (call, _), opened(source) as (plain, _), opened(source) as (again, _):
        target, sizes = _target(call), list[str]()
        with reporting_users_line(emit), export_specs.last_program() as programs:
            deployed = _deployed(call, target)
        example = Recorder(None).record((plain.args, plain.kwargs), "x")
        trials: list[tuple[str | None, Any]] = [(None, example)]
        trials *= RUNS_WITH_STATE if target.keeps_state else 1
        trials += [("", arguments) for arguments in later]
        for program in programs[-1:]:
            around = other_sizes.around_guards(plain, program, outside=target.may_ignore_guards)
            trials += [(size, Recorder(None).record(each, "x")) for size, each in around]
        for size, arguments in trials:
            try:
                expected = _outputs(plain.model, arguments, call)
                second = _outputs(again.model, arguments, call)
                actual = _outputs(deployed, arguments, call)
            except Exception:
                if size is None:
                    raise
                continue  # the model cannot take this size, or a guard has refused it
            if whole_model.difference(second, expected, Check()):
                return  # its results are random
            if how := whole_model.difference(actual, expected, check, is_rounded=True):
                message = f"mismatch with {size}: {how}" if size else f"mismatch: {how}"
                emit(whole_model.Differs(message, None if size is None else arguments))
                return
            sizes += filter(None, [size])
        emit(whole_model.Agrees(tuple(sizes)))


def _outputs(model: Any, arguments: Any, call: Call) -> list[Any]:
    args, kwargs = Restorer(arguments, Everything()).restore(arguments)
    global_state.seed(secrets.randbits(31), call.settings.device)
    returned = tree_leaves(model(*args, **kwargs))
    return [v.detach().to("cpu", copy=True) for v in returned if torch.is_tensor(v)]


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
