"""Runs the user's call under Dynamo with no backend, and proposes each graph that runs."""

from collections.abc import Iterator
from dataclasses import replace

from graphmin_widget.capturing import graph_capture
from graphmin_widget.capturing.call import Call
from graphmin_widget.case.case import Case
from graphmin_widget.checks.report import Report
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes.graphs import suspects_in
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import NotReproduced, Stopped

_MOST_REPEATED_CALLS = 8


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    executor = inquiry.oracle.executor
    inquiry.announce("Capturing the graph")
    report = inquiry.run(graph_capture.capture, executor.folder, executor.timeout)
    if disagreement := report.last(graph_capture.Disagrees):
        inquiry.note(NotReproduced(f"In our copy of a captured graph, {disagreement.how}"))
        return
    stopped, cases = Stopped.of(report), _cases_in(report, inquiry.call.call)
    endings = (stopped,) if stopped and inquiry.target.uses_dynamo else ()
    for number, case in enumerate(cases, 1):
        label = "Confirming the failure" + (
            f" in graph {number} of {len(cases)}" if cases[1:] else ""
        )
        suspect = Suspect(case, inquiry.lead.check, label, is_copy=not stopped, endings=endings)
        yield from suspects_in(inquiry, suspect)
    inquiry.note(stopped)


def _cases_in(report: Report, call: Call) -> list[Case]:
    """Returns each graph's first run and the last few repeats. An interrupted one comes first."""

    def as_asked(case: Case) -> Case:
        settings = replace(call.settings, state=case.settings.state)
        return case if call.in_parts else replace(case, settings=settings)

    runs = [(ran.earlier_runs, as_asked(ran.case)) for ran in report.all(graph_capture.GraphRan)]
    repeats = [case for count, case in runs if count][-_MOST_REPEATED_CALLS:]
    cases = [case for count, case in runs if not count] + repeats
    last = [] if report.ending == "finished" else [case for _, case in runs[-1:]]
    return last + [case for case in cases if case not in last]
