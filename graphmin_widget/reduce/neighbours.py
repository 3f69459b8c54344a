"""Finds the calls around a failing call, which are the most likely to be needed too."""

from collections.abc import Iterable

from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.specs import OtherSpec


def is_member(graph: Graph, node: Node) -> bool:
    """True if the node only picks an item from a call's tuple, and so is removed with that call."""
    return (
        node.is_projection
        and isinstance(graph[node.operands[0]].facts.spec, OtherSpec)
        and graph[node.operands[0]].is_call
    )


def ancestors(graph: Graph, names: Iterable[str], depth: int) -> set[str]:
    """Returns `names`, their operands up to `depth` calls back, and in-place writes to those."""
    found = set(names)
    frontier = set(found)
    writers = [node for node in graph.nodes if node.facts.writes]
    for _ in range(depth):
        last = max(map(graph.position.__getitem__, frontier), default=0)
        operands = {operand for name in frontier for operand in graph[name].operands}
        operands |= {graph[name].operands[0] for name in operands if is_member(graph, graph[name])}
        read = (
            {owner for name in operands for owner in graph[name].facts.aliases}
            if writers
            else set()
        )
        operands |= {
            n.name for n in writers if graph.position[n.name] < last and n.facts.writes & read
        }
        frontier = {name for name in operands - found if graph[name].is_call}
        found |= frontier
    return found


def descendants(graph: Graph, names: Iterable[str], depth: int) -> set[str]:
    found = set(names)
    for _ in range(depth):
        found |= {user for name in found for user in graph.users[name]}
    return found
