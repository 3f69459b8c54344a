"""Moves that the user makes by selecting nodes. They go through the same gate as any other."""

from collections.abc import Callable

from graphmin_widget.case.cuts import cut
from graphmin_widget.case.graph import Graph
from graphmin_widget.errors import GraphminError
from graphmin_widget.reduce.moves import Move, power_of_two_within
from graphmin_widget.strategies.strategy import Proposal, naming

# Makes a move from the graph, the chosen nodes and the pinned nodes.
MakeMove = Callable[[Graph, frozenset[str], frozenset[str]], Move]


def known(graph: Graph, chosen: frozenset[str]) -> frozenset[str]:
    if unknown := sorted(name for name in chosen if name not in graph):
        raise GraphminError(
            f"The current graph has no node {unknown[0]!r}. Use the names in result.graph_module."
        )
    return chosen


def removing(graph: Graph, chosen: frozenset[str], pinned: frozenset[str]) -> Move:
    calls = [name for name in graph.calls if name in chosen and name not in pinned]
    return _cutting(graph, calls, f"Remove {naming(graph, calls)}, as you chose.")


def keeping(graph: Graph, chosen: frozenset[str], pinned: frozenset[str]) -> Move:
    staying = chosen | pinned
    kept = [name for name in graph.calls if name in staying]
    others = [name for name in graph.calls if name not in staying]
    return _cutting(graph, others, f"Keep only {naming(graph, kept) or 'inputs'}, as you chose.")


def _cutting(graph: Graph, calls: list[str], sentence: str) -> Move:
    if not calls:
        raise GraphminError(
            "That would remove no call. Select at least one call that is not pinned. An input is "
            "removed only once nothing reads it."
        )
    return Move("by_hand", power_of_two_within(len(calls)), Proposal(cut(graph, calls), sentence))
