"""Changes the dynamic sizes of a case that is exported, and finds which values follow them."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from graphmin_widget._torch import export_specs
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing.call import Call
from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.liveness import downstream
from graphmin_widget.case.restoring import Everything, Restorer
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.runtime.interpreter import Interpreter
from graphmin_widget.strategies.inputs import contents, holding

_LARGEST_SIZE = 4097


def resized(case: Case, is_larger: bool) -> Case | None:
    """The case with its dynamic sizes doubled or halved, and exported at the sizes it had."""
    values = {}
    for name, value in case.inputs.items():
        if isinstance(value, TensorValue) and value.export_dims:
            tensor = contents(value)
            for dim in value.dynamic_dims:
                if is_larger:
                    tensor = torch.cat([tensor, tensor.flip(dim)], dim)
                elif tensor.size(dim) < 4 or tensor.size(dim) % 2:
                    return None
                else:
                    tensor = tensor.chunk(2, dim)[0]
            values[name] = holding(value, name, tensor)
    settings = replace(case.settings, example_scale=0.5 if is_larger else 2)
    return replace(case.with_inputs(values), settings=settings) if values else None


def around_guards(call: Call, program: Any, outside: bool) -> Iterator[tuple[str, Any]]:
    """The call's arguments at each end of a range that export found, and next to their own sizes.

    With `outside`, it also goes one step past an end that the user did not ask for.
    """
    tensors = [leaf for leaf in tree_leaves((call.args, call.kwargs)) if torch.is_tensor(leaf)]
    declared = export_specs.declared_bounds(call.dynamic_shapes)
    for places, low, high in export_specs.symbols_of(program):
        if any(index >= len(tensors) for index, _ in places):
            continue
        own = tensors[places[0][0]].size(places[0][1])
        steps = ((low, -1), (high, 1)) if outside else ()
        past = [end + step for end, step in steps if end not in declared]
        inside = [size for size in (low, own - 1, own + 1, high) if low <= size <= high]
        for size in dict.fromkeys([*inside, *past]):
            if size != own and own and 0 < size <= max(_LARGEST_SIZE, 4 * own):
                changed = {id(tensors[index]): tensors[index] for index, _ in places}
                for index, dim in places:
                    tensor = changed[id(tensors[index])]
                    repeated = torch.arange(int(size), device=tensor.device) % tensor.size(dim)
                    changed[id(tensors[index])] = tensor.detach().index_select(dim, repeated)
                arguments = map_leaves(partial(_replaced, changed), (call.args, call.kwargs))
                yield f"dimension {places[0][1]} of input {places[0][0]} at {size}", arguments


def _replaced(changed: dict[int, Any], value: Any) -> Any:
    return changed.get(id(value), value)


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
