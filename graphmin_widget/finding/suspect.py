"""What finding starts from, what it tests, and what it ends with."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.finding.tried import Stopped
from graphmin_widget.history.watched import Finding, Moment
from graphmin_widget.workers.executor import Place


@dataclass(frozen=True)
class Lead:
    """Something that may fail: ready cases, a call of the user's model, or a program's source."""

    check: Check
    cases: tuple[Case, ...] = ()
    call: UserCall | None = None
    source: Callable[[], Case] | None = None
    expected: Failure | None = None  # another failure counts only if nothing shows this one
    seen: Failure | None = None  # as the recorder saw it, in the first of `cases`
    finding: Finding | None = None  # that it is meant to explain
    moment: Moment | None = None
    notes: tuple[str, ...] = ()
    is_suspicious: bool = False  # something went wrong, so the Python gets every test
    has_right_graphs: bool = False  # they were all compared as the program ran
    is_random: bool = False
    may_be_patched: bool = True  # the failure may need what this process has done to torch
    calls: int = 0  # that a copy of the program must make


@dataclass(frozen=True)
class Suspect:
    case: Case
    check: Check
    label: str = "Confirming the failure"
    expected: Failure | None = None  # it counts only if it shows this
    place: Place = "worker"
    base: Case | None = None  # computes the values of its pending inputs
    repeat: int = 0  # how many times it has been tried before
    # It is our copy of the user's code. What fails in it without the compiler is then our own
    # fault, unless their code ended that way too.
    is_copy: bool = False
    endings: tuple[Stopped, ...] = ()  # of their code; the first is that of eager mode, if any
    notes: tuple[str, ...] = ()
    seen: Failure | None = None  # by the recorder in this very case, so a part of it can confirm it


@dataclass(frozen=True)
class Found:
    case: Case
    failure: Failure
    check: Check
    place: Place
    lead: Lead
    notes: tuple[str, ...] = ()
    explains: tuple[Failure, ...] = ()  # the failures in the user's own code that it causes
    is_flaky: bool = False
    is_located: bool = False  # its first wrong value is known
    right: frozenset[str] = frozenset()  # the calls whose compiled values were seen to be right
    rate: Rate | None = None  # if it was seen to be flaky

    def noting(self, *notes: str) -> "Found":
        return replace(self, notes=(*self.notes, *notes))
