"""The job that rewrites a case in ATen operators."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch.functorch import is_transform_call
from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import without_unused_inputs
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.from_fx import from_fx
from graphmin_widget.case.graph import Ref, fresh_name, substitute
from graphmin_widget.case.recording import Recorder
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.to_fx import to_fx
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state

# If the graph grows by fewer operators than this, there is little new to remove.
_LEAST_GROWTH = 2


def _unwrapped(output: Any) -> Any:
    """A cut can return a value from inside vmap or grad."""
    return torch.func.debug_unwrap(output) if isinstance(output, torch.Tensor) else output


def lower(case: Case, folder: Path | None, emit: Emit) -> None:
    """Emits the `Edit`, unless the ATen graph would be no easier to reduce."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with global_state.applied(case.settings):
        module, inputs = to_fx(case)
        traced = make_fx(lambda *args: map_leaves(_unwrapped, module(*args)))(*inputs)
    computing = [n for n in traced.graph.nodes if not getattr(n.target, "is_view", True)]
    # Modules hide their operators, and the calls of vmap and grad cannot be cut one by one.
    is_hard_to_cut = any(
        n.op == "call_module" or is_transform_call(n.path) for n in case.graph.nodes
    )
    if len(computing) < len(case.graph.calls) + _LEAST_GROWTH and not is_hard_to_cut:
        return
    lowered = from_fx(traced, Recorder(folder))
    if len(lowered.placeholders) != len(inputs):
        return

    taken = set(case.graph.position)
    renamed = dict(zip(lowered.placeholders, map(Ref, case.graph.placeholders), strict=True))
    nodes, values = [], dict[str, Any]()
    for node in lowered.nodes[len(inputs) :]:
        name = fresh_name(node.name.lstrip("_"), taken)
        nodes.append(replace(node.rewired(renamed), name=name))
        renamed[node.name] = Ref(name)
        if node.op == "get_attr" and not node.subgraph:
            nodes[-1], values[name] = nodes[-1].as_input(), node.attribute
    *others, last = (node.name for node in case.graph.nodes if node.op != "placeholder")
    returns = tuple(substitute(Ref(name), renamed) for name in lowered.outputs)
    edit = Edit(frozenset(others), returns, {last: tuple(nodes)}, values)
    emit(without_unused_inputs(case.graph, edit))
