"""Compiles one inner function or module alone, on the arguments that it had."""

from collections.abc import Iterator
from functools import partial

from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft
from graphmin_widget.jobs.descent import descend
from graphmin_widget.strategies.strategy import Proposal, Strategy

_DEEPEST = 3  # a success starts again from there


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    callees = [
        each for node in case.graph.nodes if node.facts.ran for each in node.facts.ran.callees
    ]
    defined = {part.name for part in Draft(case.graph).statements() if hasattr(part, "name")}
    # A library's function at the top is opened up. The program's own is there already.
    inner = [
        (d, name)
        for d, name in callees
        if d > 1 or name.rpartition(".")[2] not in defined or name.partition(".")[0] not in defined
    ]
    # Layers far down are few and quick to compile, and one of them saves opening all above it.
    layers = [name for d, name in sorted(inner)[::-1] if d > _DEEPEST and name.endswith(".forward")]
    for name in dict.fromkeys([*layers, *(name for d, name in sorted(inner) if d <= _DEEPEST)]):
        yield Proposal(
            partial(descend, name), f"Compile {name} alone, on the arguments that it had."
        )


STRATEGY = Strategy(
    "descend",
    "Descend",
    __doc__ or "",
    propose,
    purpose="find the innermost function that fails alone",
    pseudocode=(
        "for each function that the compiled code calls:\n"
        "    candidate = a program that compiles only that"
    ),
)
