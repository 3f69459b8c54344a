"""Moves that the user makes by selecting nodes. They go through the same gate as any other."""

from collections.abc import Callable
from dataclasses import replace

from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph
from graphmin_widget.errors import GraphminError
from graphmin_widget.reduce.moves import Move, power_of_two_within
from graphmin_widget.reduce.subjects import subject_of
from graphmin_widget.strategies.strategy import Proposal, naming, removal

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
    edit = _cut(graph, calls, pinned)
    near = chosen.union(*((*graph[name].operands, *graph.users[name]) for name in calls))
    return _move(calls, edit, f"{removal(graph, edit)}, as you chose{_pins(graph, near & pinned)}.")


def keeping(graph: Graph, chosen: frozenset[str], pinned: frozenset[str]) -> Move:
    needed = subject_of(graph).needed_by(graph, chosen | pinned)
    others = [name for name in graph.calls if name not in needed]
    kept = naming(graph, [name for name in graph.calls if name in chosen]) or "inputs"
    sentence = f"Keep only {kept}, as you chose{_pins(graph, pinned - chosen)}."
    return _move(others, _cut(graph, others, pinned), sentence)


def _cut(graph: Graph, calls: list[str], pinned: frozenset[str]) -> Edit:
    if not calls:
        raise GraphminError(
            "That would remove no call. Select at least one call that is not pinned. An input is "
            "removed only once nothing reads it."
        )
    edit = subject_of(graph).without(graph, calls)
    if lost := [name for name in graph.calls if name in edit.remove and name in pinned]:
        raise GraphminError(
            f"That would also remove {naming(graph, lost)}, which you pinned. Unpin that first."
        )
    return replace(edit, remove=edit.remove - pinned)


def _pins(graph: Graph, pinned: frozenset[str]) -> str:
    names = [node.name for node in graph.nodes if node.name in pinned]
    return f", and leave {naming(graph, names)}, which you pinned" if names else ""


def _move(calls: list[str], edit: Edit, sentence: str) -> Move:
    return Move("by_hand", power_of_two_within(len(calls)), Proposal(edit, sentence))
