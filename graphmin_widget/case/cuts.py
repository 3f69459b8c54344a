"""Builds the edit that removes some calls: what else must go, and what the graph then returns."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from graphmin_widget.case import transforms
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.liveness import dead_calls
from graphmin_widget.case.specs import OtherSpec, holds_tensors, is_object


def keep(graph: Graph, calls: Collection[str], *, expose: bool = False) -> Edit:
    """Keeps `calls` and removes the others."""
    kept = set(calls)
    return cut(graph, [name for name in graph.calls if name not in kept], expose=expose)


def cut(
    graph: Graph, calls: Iterable[str], *, expose: bool = False, keep_inputs: bool = False
) -> Edit:
    """Removes `calls`. A remaining value that loses its last user becomes an output.

    With `expose`, every remaining value that a removed call used becomes an output.
    """
    removed = transforms.balanced(graph, _removable(graph, set(calls)))
    outputs = [name for name in graph.outputs if name not in removed]
    exposed = _new_outputs(graph, removed, set(outputs), expose)
    # The latest value comes first, where predicates written for PyTorch's minifier look for it.
    outputs = outputs + exposed if outputs[:1] == list(graph.outputs[:1]) else exposed + outputs
    edit = Edit(frozenset(removed), returning(graph, outputs or _fallback_outputs(graph, removed)))
    return edit if keep_inputs else without_unused_inputs(graph, edit)


def only_outputs(graph: Graph, outputs: list[str]) -> Edit:
    """Keeps only `outputs`, and removes the calls that only the other outputs needed."""
    removed = set(dead_calls(graph, outputs))
    # Code that was dead before stays, unless what it reads is going.
    for name in dead_calls(graph, graph.outputs):
        if removed.isdisjoint(graph[name].operands):
            removed.discard(name)
    return without_unused_inputs(graph, Edit(frozenset(removed), returning(graph, outputs)))


def without_unused_inputs(graph: Graph, edit: Edit) -> Edit:
    """Extends `edit` to remove the inputs and attributes that it leaves unused."""
    nodes = edit.body(graph)
    used = {name for node in nodes for name in node.operands}
    used.update(Graph((), graph.returns if edit.returns is None else edit.returns).outputs)
    unused = {node.name for node in nodes if not node.is_call and node.name not in used}
    rewrite = {
        name: tuple(node for node in new if node.name not in unused)
        for name, new in edit.rewrite.items()
    }
    return replace(edit, remove=edit.remove | (unused & graph.position.keys()), rewrite=rewrite)


def returning(graph: Graph, outputs: list[str]) -> Any:
    """The new return value: the graph's own structure if `outputs` fit it, otherwise a tuple."""
    if tuple(outputs) == graph.outputs:
        return graph.returns
    if isinstance(graph.returns, dict):
        entries = {
            k: v for k, v in graph.returns.items() if isinstance(v, Ref) and v.name in outputs
        }
        if [ref.name for ref in entries.values()] == outputs:
            return entries
    return tuple(map(Ref, outputs))


def _removable(graph: Graph, removed: set[str]) -> set[str]:
    """Also removes the members of removed tuples, but keeps used nodes that cannot be inputs."""
    for name in graph.calls:
        node = graph[name]
        if node.is_projection and node.operands[0] in removed:
            spec = graph[node.operands[0]].facts.spec
            if isinstance(spec, OtherSpec):
                removed.add(name)
    used: set[str] = set()
    for node in reversed(graph.nodes):
        if node.name in used and not _can_be_input(node):
            removed.discard(node.name)
        if node.name not in removed:
            used.update(node.operands)
    return removed


def _can_be_input(node: Node) -> bool:
    facts = node.facts
    return facts.runs and not (is_object(facts.spec) or facts.wrapped or facts.symbolic)


def _new_outputs(graph: Graph, removed: set[str], outputs: set[str], expose: bool) -> list[str]:
    """The values that would be dead code unless the graph returned them, latest first."""
    ends, consumed = [], set(outputs)
    for name in reversed(graph.calls):
        node = graph[name]
        if name in removed or not holds_tensors(node.facts.spec):
            continue
        lost_a_user = not removed.isdisjoint(graph.users[name])
        can_be_returned = name not in outputs and not node.facts.wrapped
        if lost_a_user and can_be_returned and (expose or name not in consumed):
            ends.append(name)
            consumed.add(name)
        if name in consumed:
            consumed.update(node.operands)
    return ends


def _fallback_outputs(graph: Graph, removed: set[str]) -> list[str]:
    """Chooses an output for a graph that no longer computes any tensor."""
    kept = [graph[name] for name in graph.calls if name not in removed]
    if kept:
        changed = kept[-1].operands[:1] if kept[-1].facts.writes else ()
        return list(changed) or [kept[-1].name]
    candidates = (*graph.outputs, *graph.placeholders)
    return [name for name in candidates if _can_be_input(graph[name])][:1]
