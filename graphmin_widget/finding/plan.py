"""The routes in the order in which they are taken, each with its precondition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from graphmin_widget.capturing.whole_model import Differs
from graphmin_widget.finding.inquiry import Inquiry
from graphmin_widget.finding.routes import again, dynamo, eager, export, source, watched, whole
from graphmin_widget.finding.suspect import Suspect
from graphmin_widget.finding.tried import (
    FailedOtherwise,
    NotReproduced,
    Passed,
    Stopped,
    WorkerLacks,
)


@dataclass(frozen=True)
class Route:
    name: str
    propose: Callable[[Inquiry], Iterator[Suspect]]
    applies: Callable[[Inquiry], bool]


def _offered(name: str, inquiry: Inquiry) -> bool:
    """A target names the routes that lead from a call to its cases."""
    return inquiry.lead.call is not None and name in inquiry.target.routes


def _looks_in_graphs(name: str, inquiry: Inquiry) -> bool:
    lead = inquiry.lead
    return _offered(name, inquiry) and not (lead.check.is_about_python or lead.has_right_graphs)


def _only(inquiry: Inquiry, *kinds: type) -> bool:
    return all(isinstance(each, kinds) for each in inquiry.tried)


def _compares(inquiry: Inquiry) -> bool:
    return bool({"exception", "mismatch"} & {*inquiry.lead.check.kinds})


def _may_be_in_python(inquiry: Inquiry) -> bool:
    if inquiry.lead.source:
        return True
    is_wanted = _compares(inquiry) or inquiry.lead.check.is_about_python
    has_reason = _offered("source", inquiry) and (
        source.is_suspicious(inquiry) or inquiry.call.call.earlier
    )
    return is_wanted and bool(has_reason) and not inquiry.all(NotReproduced)


IN_GRAPHS = (
    Route("watched", watched.propose, lambda i: bool(i.lead.cases)),
    Route("dynamo", dynamo.propose, lambda i: _looks_in_graphs("dynamo", i)),
    Route("export", export.propose, lambda i: _looks_in_graphs("export", i)),
    Route(
        "eager",
        eager.propose,
        lambda i: (
            _looks_in_graphs("eager", i)
            and bool(i.all(Stopped) or (eager.needs_no_compiler(i) and not i.all(NotReproduced)))
        ),
    ),
    Route(
        "again",
        again.propose,
        lambda i: "again" in i.target.routes and _only(i, Passed, FailedOtherwise),
    ),
    Route(
        "whole",
        whole.propose,
        lambda i: (
            _offered("whole", i) and _compares(i) and i.place == "worker" and _only(i, Passed)
        ),
    ),
)
# It costs the most, so it waits until the graphs of every lead have passed.
IN_PYTHON = (Route("source", source.propose, _may_be_in_python),)


def is_worth_trying_here(inquiry: Inquiry) -> bool:
    """True if the failure may need what the user has done to this process, and cannot kill it."""
    lead, executor = inquiry.lead, inquiry.oracle.executor
    if not (lead.cases or (lead.call and lead.call.may_run_here)) or lead.check.is_about_python:
        return False
    failures = [
        each.failure for each in inquiry.tried if isinstance(each, FailedOtherwise | Stopped)
    ]
    could_kill = lead.check.is_fatal or any(failure.is_fatal for failure in failures)
    is_settled = bool(inquiry.all(Differs) or inquiry.all(NotReproduced)) or any(
        lead.expected and stopped.failure.has_same_cause(lead.expected)
        for stopped in inquiry.all(Stopped)
    )
    has_reason = lead.may_be_patched or (bool(inquiry.all(WorkerLacks)) and not lead.finding)
    is_possible = executor.pool.isolated and executor.could_run_here
    return is_possible and has_reason and not (could_kill or is_settled)
