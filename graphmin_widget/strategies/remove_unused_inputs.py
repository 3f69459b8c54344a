"""Removes inputs that no call reads."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.strategies.strategy import Proposal, Strategy, all_then_windows, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for unused in all_then_windows(case.graph.unused_inputs, granularity):
        yield Proposal(
            Edit(frozenset(unused)),
            f"Remove {naming(case.graph, unused, 'inputs')}, which nothing reads.",
        )


STRATEGY = Strategy(
    "remove_unused_inputs",
    "Remove unused inputs",
    __doc__ or "",
    propose,
    granular=True,
    purpose="clear away inputs that play no part",
    pseudocode=("for all unread inputs, then n at a time:\n    candidate = the graph without them"),
)
