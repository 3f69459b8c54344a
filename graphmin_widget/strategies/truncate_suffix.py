"""Cuts off the end of the graph, and returns what was computed last."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.strategies.strategy import Proposal, Strategy, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    calls = case.graph.calls
    for end in range(len(calls) - granularity, 0, -granularity):
        edit = cut(case.graph, calls[end:], keep_inputs=True)
        yield Proposal(edit, f"Cut everything after {naming(case.graph, [calls[end - 1]])}.")


STRATEGY = Strategy(
    "truncate_suffix",
    "Truncate suffix",
    __doc__ or "",
    propose,
    granular=True,
    purpose="see whether the end of the graph matters",
    pseudocode=(
        "for the last n calls, then 2n, 3n and so on:\n    candidate = the graph without them"
    ),
)
