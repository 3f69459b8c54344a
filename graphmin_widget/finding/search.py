"""The one loop that confirms suspects, and notes what happened to those that were not guilty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from graphmin_widget.capturing import whole_model
from graphmin_widget.case.cuts import only_outputs
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.right_values import RightValues
from graphmin_widget.errors import GraphminError, Unconfined
from graphmin_widget.finding import plan, refining
from graphmin_widget.finding.inquiry import Announce, Inquiry
from graphmin_widget.finding.suspect import Found, Lead, Suspect
from graphmin_widget.finding.tried import (
    FailedOtherwise,
    NotReproduced,
    Passed,
    PythonUnchecked,
    Stopped,
    WorkerLacks,
)
from graphmin_widget.jobs.query import Outcome
from graphmin_widget.reduce import flakiness, probes
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.system.confinement import REFUSAL
from graphmin_widget.targets import target_of
from graphmin_widget.targets.running import NotCompared
from graphmin_widget.workers.pool import CannotSend

_REFUSED = (
    "It tried to change something outside its scratch folder. If that is safe to repeat "
    "hundreds of times, pass unconfined=True."
)


def search(leads: Sequence[Lead], oracle: Oracle, announce: Announce) -> Found | list[Inquiry]:
    """Returns the first failure that is confirmed, or else all that was observed."""
    inquiries: list[Inquiry] = []
    substitute = None  # the first failure that is not the one that was seen
    for found in _failures(leads, oracle, announce, inquiries):
        expected = found.lead.expected
        if not expected or _accounts_for(found.failure, expected, found.explains):
            return refining.refined(found, oracle)
        substitute = substitute or found.noting(
            f"The error that was caught ({expected.title}) did not happen again. This "
            f"run shrinks a "
            f"different failure: {found.failure.title}."
        )
    return refining.refined(substitute, oracle) if substitute else inquiries


def _failures(
    leads: Sequence[Lead], oracle: Oracle, announce: Announce, inquiries: list[Inquiry]
) -> Iterator[Found]:
    for lead in leads:
        inquiry = Inquiry(lead, oracle.looking_for(lead.check), partial(_tell, announce, lead))
        inquiries.append(inquiry)
        yield from _along(plan.IN_GRAPHS, inquiry)
    for index, inquiry in enumerate(inquiries):
        if plan.is_worth_trying_here(inquiry):
            here = replace(inquiry, place="here", tried=[])
            yield from (found.noting(_why_here(inquiry)) for found in _along(plan.IN_GRAPHS, here))
            inquiries[index] = (
                replace(here, place="worker") if inquiry.all(WorkerLacks) else inquiry
            )
    for inquiry in inquiries:
        yield from _along(plan.IN_PYTHON, inquiry)


def _tell(announce: Announce, lead: Lead, text: str) -> None:
    announce(f"{text}: {lead.moment}" if lead.moment else text)


def _along(routes: Sequence[plan.Route], inquiry: Inquiry) -> Iterator[Found]:
    try:
        for route in routes:
            for suspect in route.propose(inquiry) if route.applies(inquiry) else ():
                if found := _confirmed(suspect, inquiry):
                    yield found
                    inquiry.note(FailedOtherwise(found.failure))
    except CannotSend as error:
        inquiry.note(WorkerLacks(str(error)))
    except Unconfined as error:
        inquiry.note(PythonUnchecked(str(error), was_begun=not inquiry.lead.has_right_graphs))


def _confirmed(suspect: Suspect, inquiry: Inquiry) -> Found | None:
    """If it does not fail as it should, the last entry of `inquiry.tried` says what it did."""
    oracle, lead = inquiry.oracle.looking_for(suspect.check), inquiry.lead
    inquiry.announce(suspect.label)
    if found := _confirmed_by_a_part(suspect, lead, oracle):
        return found
    chased = suspect.expected if suspect.check.is_about_python else None
    query = oracle.query(suspect.case, chased, suspect.base)
    runs = 1 if suspect.repeat else flakiness.TRIES_BEFORE_GIVING_UP
    with oracle.executor.at(suspect.place):
        oracle.executor.warm_up(target_of(suspect.case.settings))
        outcome = oracle.ask(replace(query, runs=runs, repeat=suspect.repeat))
        is_isolated = oracle.executor.pool.isolated

    failure, endings = outcome.failure, [each.failure for each in suspect.endings]
    is_their_ending = bool(failure and endings and _accounts_for(failure, endings[0]))
    if reason := "" if is_their_ending else _own_fault(suspect, outcome, inquiry):
        inquiry.note(NotReproduced(reason + (f"\n\n{_REFUSED}" if REFUSAL.search(reason) else "")))
    elif not failure:
        passed = Passed(replace(suspect, case=outcome.case, base=None), outcome.seconds)
        inquiry.note(*outcome.report.all(NotCompared), passed)
    elif outcome.broken and not is_isolated:
        raise _cannot_run(failure, oracle)
    elif outcome.broken:
        inquiry.note(
            WorkerLacks(f"a worker lacks something ({failure.text.partition(chr(10))[0]})")
        )
    elif not suspect.check.wants(failure) or not _accounts_for(
        failure, suspect.expected or failure
    ):
        inquiry.note(FailedOtherwise(failure))
    else:
        notes = [*lead.notes, *suspect.notes, *_remarks(suspect, outcome, inquiry, is_their_ending)]
        explains = tuple(endings) if is_their_ending else ()
        is_flaky = bool(suspect.repeat) or outcome.runs > 1
        return Found(
            outcome.case,
            failure,
            suspect.check,
            suspect.place,
            lead,
            tuple(notes),
            explains,
            is_flaky,
            right=(outcome.report.last(RightValues) or RightValues(frozenset())).calls,
        )
    return None


def _confirmed_by_a_part(suspect: Suspect, lead: Lead, oracle: Oracle) -> Found | None:
    """Saves compiling a large model again, if a value is wrong in a part of it too."""
    case, seen = suspect.case, suspect.seen
    where = seen and seen.difference
    if not (seen and where and where.place == "output" and where.name in case.graph.outputs):
        return None
    calls = only_outputs(case.graph, [where.name]).applied_to(case.graph).calls
    if where.aspect or suspect.repeat or not (part := probes.representatives(case.graph, calls)):
        return None
    with oracle.executor.at(suspect.place):
        first = probes.first_difference(case, part, oracle)
    if not (first and first.is_same_as(seen) and suspect.check.wants(seen)):
        return None
    return refining.located(
        Found(case, seen, suspect.check, suspect.place, lead, lead.notes), first
    )


def _own_fault(suspect: Suspect, outcome: Outcome, inquiry: Inquiry) -> str:
    """Returns a reason if our copy fails or breaks where the user's own code ran."""
    failure, settings, lead = outcome.failure, suspect.case.settings, inquiry.lead
    if failure and failure.kind == "exception" and not outcome.broken:
        in_backend = failure.text.startswith(("BackendCompilerFailed", "InductorError"))
        if failure.during == "eager" and lead.finding:  # the program's own run did not end so
            is_theirs = (
                lead.expected
                and suspect.place != "confined"
                and _accounts_for(failure, lead.expected)
            )
            return "" if is_theirs else failure.message
        # Capture ran only forward, on the model's own device.
        may_be_real = settings.backward or settings.device != inquiry.settings.device
        if (
            failure.during == "eager"
            and suspect.is_copy
            and (suspect.place == "confined" or not may_be_real)
        ):
            return failure.message
        is_graph = suspect.is_copy and suspect.place != "confined" and not suspect.endings
        if (
            failure.during != "eager"
            and is_graph
            and not in_backend
            and "from user code" in failure.text
        ):
            return failure.message
    # A split graph compiles differently, so its failure counts only if the model fails too.
    if outcome.graph_break and suspect.is_copy and not suspect.endings:
        report = inquiry.run(whole_model.compare, suspect.check) if failure else None
        if not (report and (Stopped.of(report) or report.last(whole_model.Differs))):
            return f"Our copy of one graph breaks into several: {outcome.graph_break}"
    return ""


def _accounts_for(found: Failure, seen: Failure, explains: Sequence[Failure] = ()) -> bool:
    """True if `found` is the failure that was `seen` in the user's own code."""
    if seen.is_fatal:  # a hang in capture is ended from within, and looks like a crash
        return found.is_fatal
    if found.kind == "missing_error":  # capture runs each graph in eager mode
        return found.identity[:2] == seen.identity[:2]
    if seen.kind in ("graph_break", "recompile"):
        return found.is_same_as(seen)
    return any(failure.has_same_cause(seen) for failure in (found, *explains))


def _remarks(
    suspect: Suspect, outcome: Outcome, inquiry: Inquiry, is_their_ending: bool
) -> Iterator[str]:
    assert outcome.failure
    if (call := inquiry.lead.call) and call.why_not_packed and suspect.place != "confined":
        yield f"The model was captured in this process, because {call.why_not_packed}."
    if outcome.graph_break and suspect.is_copy and not suspect.endings:
        yield (
            f"Our copy of the graph breaks into several ({outcome.graph_break}), so it is not "
            "compiled exactly as your model is. Your whole model was seen to fail too."
        )
    for stopped in () if is_their_ending else suspect.endings[:1]:
        where = f" at {stopped.line}" if stopped.line else ""
        yield (
            f"Later, the model also fails with {stopped.failure.title}{where}. This run shrinks a "
            f"different failure: {outcome.failure.title}."
        )


def _why_here(in_workers: Inquiry) -> str:
    reasons = [lack.reason for lack in in_workers.all(WorkerLacks)]
    reasons.append("the failure shows here but not in a fresh worker, which lacks your patches")
    return (
        f"Running in this process, with no protection from crashes, because {reasons[0]}. "
        "To use workers, make those changes in a function and pass it as setup=."
    )


def _cannot_run(failure: Failure, oracle: Oracle) -> GraphminError:
    if oracle.check.predicate:
        return GraphminError(
            "Your check raised an exception on the whole graph. It must return True for a graph "
            f"that fails, so catch the exception that you are looking for.\n\n{failure.text}"
        )
    return GraphminError(
        "The graph cannot be set up. Check the backend's name and options, and import what defines "
        f"its operators.\n\n{failure.message}"
    )
