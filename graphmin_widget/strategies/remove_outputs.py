"""Removes outputs, together with the calls that only those outputs needed."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.strategies.strategy import Proposal, Strategy, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    outputs = case.graph.outputs
    for start in range(0, len(outputs), granularity):
        end = start + granularity
        if kept := [*outputs[:start], *outputs[end:]]:
            dropped = naming(case.graph, outputs[start:end], "outputs")
            yield Proposal(only_outputs(case.graph, kept), f"Stop returning {dropped}.")


STRATEGY = Strategy(
    "remove_outputs",
    "Remove outputs",
    __doc__ or "",
    propose,
    granular=True,
    purpose="see whether the bug needs every output",
    pseudocode=(
        "for each run of n outputs:\n    candidate = the graph without them, or what only they need"
    ),
)
