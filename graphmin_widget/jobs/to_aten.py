"""The job that rewrites a case in ATen operators."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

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

# With fewer new operators than this, no call was large enough to hide anything.
_LEAST_GROWTH = 2


def _unwrapped(output: Any) -> Any:
    """A cut can return a value from inside vmap or grad."""
    return torch.func.debug_unwrap(output) if isinstance(output, torch.Tensor) else output


def lower(case: Case, folder: Path | None, emit: Emit) -> None:
    """Emits the `Edit`, unless there is nothing to be gained."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with global_state.applied(case.settings):
        module, inputs = to_fx(case)
        traced = make_fx(lambda *args: map_leaves(_unwrapped, module(*args)))(*inputs)
    computing = [n for n in traced.graph.nodes if not getattr(n.target, "is_view", True)]
    # Modules hide their operators, and vmap and grad leave calls that can only go together.
    is_tangled = any(n.op == "call_module" or "._functorch." in n.path for n in case.graph.nodes)
    if len(computing) < len(case.graph.calls) + _LEAST_GROWTH and not is_tangled:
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
