"""Compares the user's call as a whole. It proposes nothing, but shows if the Python is at fault."""

from collections.abc import Iterator

from graphmin_widget.capturing import whole_model
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import Stopped


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    inquiry.announce("No graph fails alone; running the whole model")
    # The graphs of a watched call are known to be right, so only its tracing is in doubt.
    job = whole_model.find_difference if inquiry.tried else whole_model.compare_traced
    report = inquiry.run(job, inquiry.lead.check)
    if (stopped := Stopped.of(report)) and inquiry.tried:
        inquiry.note(whole_model.Differs(stopped.failure.message))
    inquiry.note(report.last(whole_model.Differs), report.last(whole_model.Agrees))
    return iter(())
