"""Removes calls that affect no output and change no input."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.liveness import dead_calls
from graphmin_widget.strategies.strategy import Proposal, Strategy, all_then_windows, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    # From the end, since a dead call may feed a later one.
    for dead in all_then_windows(dead_calls(graph, graph.outputs)[::-1], granularity):
        if set(dead).issuperset(user for name in dead for user in graph.users[name]):
            yield Proposal(
                Edit(frozenset(dead)), f"Remove {naming(graph, dead[::-1])}, which no output needs."
            )


STRATEGY = Strategy(
    "eliminate_dead_code",
    "Eliminate dead code",
    __doc__ or "",
    propose,
    granular=True,
    purpose="clear away work that leads nowhere",
    pseudocode=("for all dead calls, then n at a time:\n    candidate = the graph without them"),
)
