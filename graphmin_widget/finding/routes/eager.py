"""Proposes a trace of the calls that eager mode makes, which needs no Dynamo."""

from collections.abc import Iterator

from graphmin_widget.capturing import graph_capture, tracer
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes.graphs import suspects_in
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import Stopped


def needs_no_compiler(inquiry: Inquiry) -> bool:
    """True if the failure can also be in code that Dynamo skips, or span several graphs."""
    is_general = inquiry.lead.check.kinds in (("nan",), ("custom",))
    return is_general or not inquiry.target.needs_warm_up


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    inquiry.announce("Tracing the model without Dynamo")
    report = inquiry.run(graph_capture.trace, inquiry.oracle.executor.folder)
    in_eager, earlier = Stopped.of(report), inquiry.all(Stopped)
    if in_eager or needs_no_compiler(inquiry):  # Dynamo's failure then matters less, or not at all
        inquiry.tried[:] = [each for each in inquiry.tried if each not in earlier]
        inquiry.note(in_eager, *(earlier if in_eager else ()))
    if case := tracer.traced_case(report, inquiry.settings):
        endings = tuple(inquiry.all(Stopped))
        expected = endings[0].failure if endings and not in_eager else None
        suspect = Suspect(
            case, inquiry.lead.check, expected=expected, is_copy=True, endings=endings
        )
        yield from suspects_in(inquiry, suspect)
