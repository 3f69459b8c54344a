"""Which nodes a result depends on, counting changes made in place."""

from collections.abc import Iterable

from graphmin_widget.case.graph import Graph


def needed_for(graph: Graph, names: Iterable[str], observed: Iterable[str] = ()) -> set[str]:
    """The nodes needed to compute `names` and the final contents of the `observed` storages."""
    needed, read = set(names), set(observed)
    for node in reversed(graph.nodes):
        if node.name in needed or node.facts.effect or not read.isdisjoint(node.facts.writes):
            needed.add(node.name)
            needed.update(node.operands)
            for operand in node.operands:
                read.update(graph[operand].facts.aliases)
    return needed


def dead_calls(graph: Graph, outputs: Iterable[str]) -> list[str]:
    """The calls that affect neither `outputs` nor any input."""
    outputs = list(outputs)
    visible = [*map(graph.__getitem__, outputs), *(n for n in graph.nodes if not n.is_call)]
    live = needed_for(graph, outputs, (owner for node in visible for owner in node.facts.aliases))
    return [name for name in graph.calls if name not in live]


def downstream(graph: Graph, names: Iterable[str]) -> set[str]:
    """`names`, and the nodes whose values they affect."""
    reached, written = set(names), set[str]()
    for node in graph.nodes:
        if (
            node.name in reached
            or not reached.isdisjoint(node.operands)
            or any(not written.isdisjoint(graph[name].facts.aliases) for name in node.operands)
        ):
            reached.add(node.name)
            written.update(node.facts.writes)
    return reached | {n.name for n in graph.nodes if not written.isdisjoint(n.facts.aliases)}
