"""Removes consecutive calls. Results that are still needed become inputs with recorded values."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.strategies.strategy import Proposal, Strategy, removal, windows


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    for window in windows(graph.calls, granularity):
        edit = cut(graph, window)
        yield Proposal(edit, f"{removal(graph, edit)}.")
        if granularity == 1:  # a value with a second reader is compiled differently
            edit = cut(graph, window, expose=True)
            sentence = f"{removal(graph, edit)}, and also return what it read."
            yield Proposal(
                edit,
                sentence,
                "the graph without it, returning its operands too",
                is_long_shot=True,
            )


STRATEGY = Strategy(
    "delta_debugging",
    "Delta debugging",
    __doc__ or "",
    propose,
    granular=True,
    purpose="see whether the bug needs this part or only its result",
    pseudocode=(
        "for each run of up to n calls:\n    candidate = the graph without them, their "
        "results fed in"
    ),
)
