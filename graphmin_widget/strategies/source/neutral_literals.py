"""Replaces a string, or the elements of a small tensor, with a neutral stand-in."""

from collections.abc import Iterator

from graphmin_widget.case import private_values, statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import edit_to
from graphmin_widget.strategies.strategy import Proposal, Strategy, quoting


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for value in private_values.to_try(case.graph):
        for keeps_form in (False, True):
            graph = private_values.with_stand_ins(case.graph, [value], keeps_form)
            what = quoting(value[0] if isinstance(value, tuple) else repr(value))
            form = " of the same form" if keeps_form else ""
            if edit := edit_to(case.graph, statements.tree_of(graph)):
                yield Proposal(edit, f"Replace {what} with a stand-in{form}.")


STRATEGY = Strategy(
    "neutral_literals",
    "Neutral literals",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs a value that could be private",
    pseudocode="for each string or small tensor:\n    candidate = the program with a stand-in",
)
