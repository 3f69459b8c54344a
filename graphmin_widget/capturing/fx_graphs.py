"""Makes a case directly from an `fx.GraphModule` or an `ExportedProgram`, without tracing."""

import inspect
from pathlib import Path

from torch import fx
from torch.export import ExportedProgram

from graphmin_widget._torch.fx import flat_inputs
from graphmin_widget.capturing.call import Call
from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import from_fx
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.errors import GraphminError
from graphmin_widget.targets import target_of


def is_graph(call: Call) -> bool:
    """False if it has to be captured like any other model."""
    model = call.model
    if target_of(call.settings).exports:  # it has to learn each tensor's role
        return False
    if not isinstance(model, fx.GraphModule):
        return isinstance(model, ExportedProgram)
    # A scripted function cannot be given modules, and capture turns them into plain calls.
    has_modules = any(node.op == "call_module" for node in model.graph.nodes)
    return not has_modules or target_of(call.settings).takes_modules


def case_of(call: Call, folder: Path | None) -> Case:
    module = call.model
    if not isinstance(module, fx.GraphModule):
        module = module.module(check_guards=False)
    recorder = Recorder(folder)
    graph = from_fx(module, recorder)
    try:
        values = flat_inputs(module, call.args, call.kwargs)
        pairs = list(zip(graph.placeholders, values, strict=True))
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError) as error:
        raise GraphminError(
            f"The inputs do not fit the graph ({error}). "
            f"Pass values for forward{inspect.signature(module.forward)}."
        ) from None
    inputs = {name: recorder.record(value, name) for name, value in pairs}
    return Case(_with_real_outputs(graph, module), inputs, call.settings)


def _with_real_outputs(graph: Graph, module: fx.GraphModule) -> Graph:
    """fx can return a flat list and rebuild the structure outside the graph."""
    rebuilt = map_leaves(lambda leaf: leaf, module.graph.process_outputs(graph.returns))
    nested = Graph(graph.nodes, rebuilt)
    return nested if nested.outputs == graph.outputs else graph
