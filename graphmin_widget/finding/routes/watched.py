"""Takes the cases as they are: those that the recorder saved, or a graph that the user passed."""

from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes.graphs import suspects_in
from graphmin_widget.finding.suspect import Suspect


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    lead = inquiry.lead
    inquiry.oracle.executor.warm_up(inquiry.target)
    for case in lead.cases:
        if not case.graph.has_values:  # a checkpoint that is confirmed again
            yield Suspect(case, lead.check, place="confined")
            return
        is_as_seen = case is lead.cases[0] and not lead.is_random
        yield from suspects_in(
            inquiry, Suspect(case, lead.check, seen=lead.seen if is_as_seen else None)
        )
    # The fault may lie in the drawing itself, as when backward uses another mask than forward.
    for case in lead.cases[:2] if lead.is_random and lead.check.kinds == ("mismatch",) else ():
        check = replace(lead.check, same_draws=True)
        yield from suspects_in(
            inquiry, Suspect(case, check, "Confirming it with eager mode's draws")
        )
