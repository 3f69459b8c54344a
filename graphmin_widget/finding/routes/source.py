"""Proposes the Python itself, as a program that runs confined, with the compiler off and on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from graphmin_widget.capturing import source_capture
from graphmin_widget.capturing.whole_model import Differs
from graphmin_widget.case.case import Case
from graphmin_widget.case.statements import NotShrinkable
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import crash
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import Unconfined
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import (
    FailedOtherwise,
    NotReproduced,
    Passed,
    PythonAgrees,
    PythonUnchecked,
    Stopped,
    WorkerLacks,
)
from graphmin_widget.jobs import refusals, source_probe
from graphmin_widget.workers.pool import CannotSend

_IN_PYTHON = "No single graph fails, so the Python itself is shrunk."
_DOES_NOT_RUN = "its copy does not run"


def is_suspicious(inquiry: Inquiry) -> bool:
    lead = inquiry.lead
    return (
        lead.is_suspicious
        or lead.check.is_about_python
        or bool(inquiry.all(Stopped) or inquiry.all(Differs))
    )


def propose(inquiry: Inquiry) -> Iterator[Suspect]:
    before = len(inquiry.tried)
    try:
        case = _program(inquiry)
        yield from _suspects(inquiry, case)
        if _does_not_run(inquiry.tried[before:]) and (
            rest := _run(inquiry, partial(refusals.remove, case)).last(Case)
        ):
            del inquiry.tried[before:]
            yield from _suspects(inquiry, rest)
    except Unconfined as error:
        inquiry.note(PythonUnchecked(str(error), was_begun=False))
    except (NotShrinkable, CannotSend) as error:
        inquiry.note(PythonUnchecked(str(error), was_begun=not inquiry.lead.call))


def _program(inquiry: Inquiry) -> Case:
    if inquiry.lead.source:
        return inquiry.lead.source()
    arguments = next((differs.arguments for differs in inquiry.all(Differs)), None)
    if (
        inquiry.call.call.model is not None
        and not inquiry.call.call.later
        and not inquiry.lead.finding
    ):
        return source_capture.from_call(inquiry.call.call, arguments)
    report = inquiry.run(source_capture.emit_from_call, arguments)
    if case := report.last(Case):
        return case
    raise report.last(NotShrinkable) or NotShrinkable(f"its objects do not load ({_why(report)})")


def _suspects(inquiry: Inquiry, case: Case) -> Iterator[Suspect]:
    lead, check = inquiry.lead, inquiry.lead.check
    notes = () if check.is_about_python else (_IN_PYTHON,)
    suspect = Suspect(case, check, place="confined", is_copy=True, notes=notes)
    if is_thorough := is_suspicious(inquiry):
        label = "Running the Python with the compiler off, and then on"
        yield replace(
            suspect, label=label, expected=lead.expected if check.is_about_python else None
        )
        last = inquiry.tried.pop()
        if not isinstance(last, Passed):
            inquiry.note(PythonUnchecked(_reason(last)))
            return
        if "mismatch" not in check.kinds:
            inquiry.note(PythonAgrees(0))
            return
    inquiry.announce("Comparing each compiled call with the same call uncompiled")
    report = _run(inquiry, partial(source_probe.probe, case, check, is_thorough))
    if not (probed := report.last(source_probe.Probed)):
        inquiry.note(PythonUnchecked(f"{_DOES_NOT_RUN} ({_why(report)})"))
    elif probed.case:
        yield replace(suspect, case=probed.case)
        inquiry.tried[-1] = PythonUnchecked(
            "a value differed once, but not when it was compared by itself"
        )
    elif probed.calls < lead.calls:
        made = f"{probed.calls:,} of the {lead.calls:,} compiled calls"
        inquiry.note(
            PythonUnchecked(f"its copy made only {made}. It may need its input or its files")
        )
    else:
        inquiry.note(PythonAgrees(probed.calls))


def _run(inquiry: Inquiry, job: Job) -> Report:
    with inquiry.oracle.executor.at("confined"):
        return inquiry.oracle.executor.run(job)


def _does_not_run(tried: Sequence[object]) -> bool:
    return any(isinstance(t, PythonUnchecked) and t.why.startswith(_DOES_NOT_RUN) for t in tried)


def _reason(tried: object) -> str:
    if isinstance(tried, FailedOtherwise):
        return f"its copy fails in another way ({_first_line(tried.failure)})"
    reason = tried.reason if isinstance(tried, NotReproduced | WorkerLacks) else ""
    return f"{_DOES_NOT_RUN} without the compiler ({reason.partition(chr(10))[0][:200]})"


def _why(report: Report) -> str:
    return _first_line(report.error or crash.describe(report))


def _first_line(failure: Failure) -> str:
    return failure.message.partition("\n")[0][:200]
