"""Joins a graph with the values of its inputs."""

from dataclasses import replace
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.values import DynamicInt, TensorValue
from graphmin_widget.importers.synthetic_inputs import valid_values

_EVERY_DIMENSION = tuple(range(8))


def bound(graph: Graph, values: list[Any]) -> Case:
    """`values` are in the order of the placeholders."""
    inputs = _with_dynamic_sizes(_with_owners(dict(zip(graph.placeholders, values, strict=True))))
    held = {n.target: n.attribute for n in graph.nodes if n.op == "get_attr"}
    readers = {n.name: held[n.target] for n in graph.nodes if n.op == "get_attr"}
    valid = valid_values(graph, inputs | readers)
    # Nodes that read one attribute must agree on its value.
    held |= {graph[n].target: valid[n] for n, value in readers.items() if valid[n] is not value}
    nodes = (replace(n, attribute=held[n.target]) if n.op == "get_attr" else n for n in graph.nodes)
    inputs = {name: valid[name] for name in inputs}
    return Case(_with_facts(Graph(tuple(nodes), graph.returns), inputs), inputs, Settings())


def _with_owners(inputs: dict[str, Any]) -> dict[str, Any]:
    """Names each storage after the first input that uses it."""
    first: dict[str, str] = {}
    return {
        name: replace(value, owner=first.setdefault(value.owner, name) if value.owner else name)
        if isinstance(value, TensorValue)
        else value
        for name, value in inputs.items()
    }


def _with_dynamic_sizes(inputs: dict[str, Any]) -> dict[str, Any]:
    """Some scripts write shapes as numbers. Their symbolic sizes are then the integer inputs."""
    sizes = {value.value for value in inputs.values() if isinstance(value, DynamicInt)} - {0, 1}
    tensors = {name: value for name, value in inputs.items() if isinstance(value, TensorValue)}
    if any(value.dynamic_dims for value in tensors.values()):
        return inputs
    return inputs | {
        name: replace(v, dynamic_dims=tuple(d for d, n in enumerate(v.spec.shape) if n in sizes))
        for name, v in tensors.items()
        if sizes and "_parameters_" not in name and "_buffers_" not in name
    }


def _with_facts(graph: Graph, inputs: dict[str, Any]) -> Graph:
    """Marks unannotated sizes that derive from dynamic ones, so that a cut keeps them dynamic."""
    facts = {node.name: node.facts for node in graph.nodes}
    for node in graph.nodes:
        value = inputs.get(node.name)
        if isinstance(value, TensorValue):
            facts[node.name] = replace(node.facts, spec=value.spec, dynamic_dims=value.dynamic_dims)
        elif isinstance(value, DynamicInt):
            facts[node.name] = replace(node.facts, dynamic_dims=(0,))
        elif not node.facts.spec and any(facts[name].dynamic_dims for name in node.operands):
            facts[node.name] = replace(node.facts, dynamic_dims=_EVERY_DIMENSION)
    return graph.with_facts(facts)
