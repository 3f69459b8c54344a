"""Changes the dynamic sizes of a case that is exported, and finds which values follow them."""

import contextlib
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.liveness import downstream
from graphmin_widget.case.restoring import Everything, Restorer
from graphmin_widget.case.values import TensorValue
from graphmin_widget.runtime.interpreter import Interpreter
from graphmin_widget.strategies.inputs import contents, holding


def resized(case: Case, is_larger: bool) -> Case | None:
    """The case with its dynamic sizes doubled or halved, and exported at the sizes it had."""
    values = {}
    for name, value in case.inputs.items():
        if isinstance(value, TensorValue) and value.export_dims:
            tensor = contents(value)
            for dim in value.dynamic_dims:
                if not is_larger and (tensor.size(dim) < 4 or tensor.size(dim) % 2):
                    return None
                tensor = (
                    torch.cat([tensor, tensor.flip(dim)], dim)
                    if is_larger
                    else tensor.chunk(2, dim)[0]
                )
            values[name] = holding(value, name, tensor)
    settings = replace(case.settings, example_scale=0.5 if is_larger else 2)
    return replace(case.with_inputs(values), settings=settings) if values else None


def with_dynamic_facts(case: Case) -> Case:
    """Marks the dimensions that follow a dynamic size, and makes the other sizes constants."""
    if not (other := resized(case, is_larger=True)):
        return case
    graph, now, then = case.graph, _sizes(case), _sizes(other)
    dynamic = {dim.size for value in case.values for dim in getattr(value, "export_dims", ())}
    from_data = downstream(graph, (node.name for node in graph.nodes if node.family == "item"))
    facts = {}
    constants: dict[str, Any] = {}
    for node in graph.nodes:
        mine, theirs = now.get(node.name), then.get(node.name)
        if isinstance(mine, torch.Size):
            # After a call that fixes a size, only the sizes themselves say which were dynamic.
            follows = (
                size != theirs[d] if theirs else size in dynamic for d, size in enumerate(mine)
            )
            dims = tuple(dim for dim, does in enumerate(follows) if does)
            facts[node.name] = replace(node.facts, dynamic_dims=dims)
        elif node.facts.symbolic and mine is not None and node.name not in from_data:
            constants |= {node.name: mine} if mine == theirs else {}
    graph = graph.with_facts(facts)
    rewrite = {n.name: () if n.name in constants else (n.rewired(constants),) for n in graph.nodes}
    return replace(case, graph=Edit(rewrite=rewrite).applied_to(graph))


def _sizes(case: Case) -> dict[str, Any]:
    """The shape of each tensor and the value of each number, for the nodes that can run."""
    interpreter, found = Interpreter(case, Restorer(case.values, Everything())), {}
    with torch.no_grad():
        for node in interpreter.nodes():
            with contextlib.suppress(Exception):
                value = interpreter.run(node)
                found[node.name] = value.shape if isinstance(value, torch.Tensor) else value
    return {name: v for name, v in found.items() if isinstance(v, torch.Size | int | float)}
