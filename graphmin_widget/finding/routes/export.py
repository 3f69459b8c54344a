"""Proposes the calls that an exported model makes, at its own sizes and at others."""

from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.capturing import export_capture, other_sizes, whole_model
from graphmin_widget.capturing.graph_capture import GraphRan
from graphmin_widget.checks.report import Report
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes import eager
from graphmin_widget.finding.routes.graphs import suspects_in
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import Passed, Stopped


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    """Export may raise before it has a graph, so the calls of eager mode are tried first."""
    executor, lead = inquiry.oracle.executor, inquiry.lead
    if not executor.cluster:
        inquiry.target.require_installed()
    inquiry.announce("Recording the model's calls")
    report = inquiry.run(export_capture.trace, executor.folder, False)
    if Stopped.of(report):
        yield from eager.propose(inquiry)
        return
    yield from _in_graphs(inquiry, report)
    if len(inquiry.all(Passed)) < len(inquiry.tried):
        return
    inquiry.announce("No call fails; exporting the whole model")
    report = inquiry.run(export_capture.compare, lead.check, inquiry.call.call.later)
    stopped, differs = Stopped.of(report), report.last(whole_model.Differs)
    inquiry.note(stopped, differs, report.last(whole_model.Agrees))
    if stopped or (differs and not differs.arguments):  # it may take another path while exported
        yield from _in_graphs(inquiry, inquiry.run(export_capture.trace, executor.folder, True))


def _in_graphs(inquiry: Inquiry, report: Report) -> Iterator[Suspect]:
    oracle, lead = inquiry.oracle, inquiry.lead
    for case in (ran.case for ran in report.all(GraphRan)):
        yield from suspects_in(inquiry, Suspect(case, lead.check))
        # Another size can give a wrong result, but not the error that export itself raised.
        for is_larger in () if lead.expected and lead.finding else (True, False):
            if other := other_sizes.resized(case, is_larger):
                # Export's own guards say whether that size is allowed.
                guarded = replace(other, settings=replace(other.settings, backend="export"))
                failure = oracle.ask(oracle.query(guarded)).failure
                if not failure or failure.kind == "mismatch":
                    yield from suspects_in(
                        inquiry, Suspect(other, lead.check, "Trying another size")
                    )
                    break
