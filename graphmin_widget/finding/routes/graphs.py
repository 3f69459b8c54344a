"""What the routes that propose graphs share."""

from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.case.cuts import cut
from graphmin_widget.case.moving import moved_to
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.suspect import Suspect


def suspects_in(inquiry: Inquiry, suspect: Suspect) -> Iterator[Suspect]:
    """The graph on the chosen device, and then with its random numbers as inputs."""
    oracle, check = inquiry.oracle, suspect.check
    inquiry.announce(suspect.label)
    with oracle.executor.at(inquiry.place):
        case = oracle.surveyed(moved_to(suspect.case, oracle.executor.device))
    random = [node.name for node in case.graph.nodes if node.facts.random]
    is_cut = random and "mismatch" in check.kinds and not check.same_draws
    # What depends on random numbers is not compared, so a value that was seen to be wrong is not.
    if not (is_cut and inquiry.lead.is_random):
        yield replace(suspect, case=case, place=inquiry.place)
    if is_cut:
        yield replace(
            suspect, case=cut(case.graph, random).apply(case), base=case, place=inquiry.place
        )
