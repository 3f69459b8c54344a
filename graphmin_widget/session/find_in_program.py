"""Chooses the failure to shrink from what was seen while the user's program ran."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from graphmin_widget.capturing import source_capture, whole_model
from graphmin_widget.capturing.call import Call, overridden
from graphmin_widget.capturing.user_call import Subject, UserCall, subject_of
from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import NothingFails
from graphmin_widget.history.watched import Moment
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.session.find_failure import Announce, Found, find_failure
from graphmin_widget.session.find_in_source import NotInSource, find_in_source, not_seen
from graphmin_widget.session.not_found import FailedAsAWhole, NotFound
from graphmin_widget.session.program_summary import ProgramSummary
from graphmin_widget.watching.program_report import LastCall, ProgramReport
from graphmin_widget.watching.sighting import Sighting

_WATCHED_KINDS = {"exception", "mismatch", "nan", "crash", "hang"}
_USERS_OWN = (
    "This comes from your own maths, and not from the compiler: eager mode does the same. It is "
    "shrunk without a compiler."
)


_MOST_CALLS_COMPARED = 200
_RUNNING_AGAIN = (
    "No graph is at fault. Running copies of the script again, in a scratch folder, with the "
    "compiler off and on. Pass --once to forbid that."
)


class ProgramSearch:
    def __init__(self, report: ProgramReport, given: dict[str, Any], oracle: Oracle) -> None:
        """Takes a snapshot of the calls that may be needed, so that the user can change them."""
        self._report, self._given, self._oracle, self._asked = report, given, oracle, oracle.check
        self._sightings = list(filter(self._is_wanted, report.sightings))
        self._subjects: list[tuple[LastCall, Subject]] = []
        for last in report.last_calls:
            if self._needs_running_again(last) or not self._sightings:
                check = self._sightings[0].check if self._has_died else self._asked
                call = replace(last.call.with_settings(given), earlier=())
                subject = subject_of(call, oracle.executor, check)
                self._subjects.append((last, subject))

    def find(self, announce: Announce) -> Found:
        summary = ProgramSummary(self._report, self._asked, self._given)
        in_graphs = () if self._asked.is_about_python else self._failures(announce, summary)
        for moment, found in itertools.chain(in_graphs, self._in_python(announce, summary)):
            # Shrinking the Python starts from the whole program, and not from one call.
            failed_at = None if found.case.graph.is_source else moment
            return replace(found, watched=replace(self._report.watched, failed_at=failed_at))
        if self._asked.is_about_python:
            raise not_seen(
                summary.in_python or NotInSource(), self._oracle, self._report.watched.calls
            )
        raise summary.error()

    def _failures(
        self, announce: Announce, summary: ProgramSummary
    ) -> Iterator[tuple[Moment, Found]]:
        report, sightings = self._report, list(self._sightings)
        again = [pair for pair in self._subjects if self._needs_running_again(pair[0])]
        if self._has_died or (report.error and report.error_is_compiled):
            # What ended the program comes first, even if only its whole call shows it.
            if sightings and self._ended_the_program(sightings[0]):
                yield from self._in_sighting(sightings.pop(0), announce, summary)
            yield from self._in_calls(again, announce, summary)
            again = []
        for sighting in sightings:
            for moment, found in self._in_sighting(sighting, announce, summary):
                yield moment, found.noting(*self._note_on_error(found))
        yield from self._in_calls(again, announce, summary)
        if "mismatch" in self._asked.kinds and not self._sightings:
            yield from self._in_random_graphs(announce, summary)
            if not report.script:
                self._compare_whole_calls(announce, summary)

    def _in_python(
        self, announce: Announce, summary: ProgramSummary
    ) -> Iterator[tuple[Moment, Found]]:
        report, asked, oracle = self._report, self._asked, self._oracle
        is_own_error = report.error and not (report.error_is_compiled or report.script)
        is_wanted = asked.is_about_python or {"exception", "mismatch"} & {*asked.kinds}
        if (
            not is_wanted
            or self._has_died
            or is_own_error
            or self._given.keys() & {"backend", "dynamic"}
        ):
            return
        again = summary.last_calls
        is_suspect = bool(
            report.error
            or summary.as_a_whole
            or summary.not_reproduced
            or asked.is_about_python
            or (again and not isinstance(again.error(), NothingFails))
        )
        lasts = [last for last in report.last_calls if is_suspect or last.call.earlier]
        sources = [(last, partial(source_capture.from_call, last.call)) for last in lasts]
        last, script = report.last_calls[0], report.script
        if script and (is_suspect or report.watched.graphs):
            script.say(_RUNNING_AGAIN)
            most = report.watched.calls + 1 if report.error else _MOST_CALLS_COMPARED
            whole = partial(
                source_capture.from_script,
                script.path,
                script.arguments,
                oracle.executor.device,
                most,
            )
            sources = [(last, whole), *(sources if is_suspect else [])]
        caught = report.error if report.error_is_compiled else None
        for last, make in sources:
            found = find_in_source(
                make, oracle, announce, caught, bool(report.error), bool(summary.not_reproduced)
            )
            if isinstance(found, Found):
                yield last.moment, found
            elif not summary.in_python:
                summary.in_python = found

    @property
    def _has_died(self) -> bool:
        return any(sighting.check.is_fatal for sighting in self._sightings)

    def _ended_the_program(self, sighting: Sighting) -> bool:
        error, seen = self._report.error, sighting.failure
        return sighting.check.is_fatal or bool(error and seen and seen.is_same_as(error))

    def _is_wanted(self, sighting: Sighting) -> bool:
        asked = self._asked
        if sighting.moment.in_backward and self._given.get("backward") is False:
            return False
        if sighting.is_doubtful:  # a scaler's overflow is never the answer
            return "nan" in asked.kinds and not sighting.moment.in_backward
        if sighting.failure and asked.kinds == ("nan",):  # the compiler can make a NaN too
            return sighting.failure.identity == ("nan",)
        if sighting.failure:
            return asked.wants(sighting.failure)
        return asked == Check() or bool({*sighting.check.kinds} & {*asked.kinds})

    def _needs_running_again(self, last: LastCall) -> bool:
        """True if the watcher's checks of this function do not answer what is asked."""
        report, asked, settings = self._report, self._asked, last.call.settings
        return (
            report.error_is_compiled
            or self._has_died
            or (not last.is_covered and not self._sightings)
            or overridden(settings, self._given) != settings
            or not _WATCHED_KINDS.issuperset(asked.kinds)
            or (asked.rtol, asked.atol) != (report.check.rtol, report.check.atol)
            or (asked.kinds == ("nan",) and bool(report.nan_arrival))
        )

    def _in_sighting(
        self, sighting: Sighting, announce: Announce, summary: ProgramSummary
    ) -> Iterator[tuple[Moment, Found]]:
        oracle, seen = self._oracle, sighting.failure
        # A narrow check, so that a fault in our copy of the graph is not taken for the failure.
        check = sighting.check if self._asked == Check() or not seen else self._asked
        error = seen if seen and seen.kind == "exception" else None
        cases = [self._as_asked(case, sighting.is_users) for case in sighting.cases]
        if not cases:
            return
        oracle.check = check
        found = find_failure(cases, oracle, partial(_at, announce, sighting.moment), error)
        if isinstance(found, Found) and (not error or found.failure.has_same_cause(error)):
            oracle.check = check if "nan" in check.kinds else self._asked
            found = replace(found, call=self._call_at(sighting.moment) if error else None)
            yield sighting.moment, found.noting(_USERS_OWN) if sighting.is_users else found
        oracle.check = self._asked
        summary.not_reproduced.append(sighting)

    def _as_asked(self, case: Case, is_users: bool = False) -> Case:
        settings = overridden(case.settings, self._given)
        case = replace(case, settings=settings.without_compiler() if is_users else settings)
        folder = self._oracle.executor.folder
        return case.with_tensors_in(folder) if folder else case

    def _call_at(self, moment: Moment) -> Call | None:
        calls = (last.call for last in self._report.last_calls if last.moment.call == moment.call)
        return next((call.with_settings(self._given) for call in calls), None)

    def _in_calls(
        self, calls: Sequence[tuple[LastCall, Subject]], announce: Announce, summary: ProgramSummary
    ) -> Iterator[tuple[Moment, Found]]:
        if not calls:
            return
        report, oracle = self._report, self._oracle
        oracle.check = self._sightings[0].check if self._has_died else self._asked
        caught = report.error if report.error_is_compiled else None
        found = find_failure([subject for _, subject in calls], oracle, announce, caught)
        oracle.check = self._asked
        if isinstance(found, NotFound):
            summary.last_calls = found
            return
        moments = (last.moment for last, s in calls if getattr(s, "call", None) is found.call)
        yield next(moments, calls[0][0].moment), found

    def _in_random_graphs(
        self, announce: Announce, summary: ProgramSummary
    ) -> Iterator[tuple[Moment, Found]]:
        oracle = self._oracle
        for moment, case in self._report.random_samples:
            oracle.check = replace(self._asked, kinds=("mismatch",))
            cases = [self._as_asked(case)]
            found = find_failure(cases, oracle, partial(_at, announce, moment), None, False)
            oracle.check = self._asked
            if isinstance(found, Found):
                yield moment, found
            else:
                summary.random_graphs += found.has_passed

    def _compare_whole_calls(self, announce: Announce, summary: ProgramSummary) -> None:
        """Looks for a fault in how Dynamo handled the Python around the graphs."""
        for last, subject in self._subjects:
            # The program is over, so its own objects are not run again.
            if (
                isinstance(subject, UserCall)
                and subject.packed
                and not self._needs_running_again(last)
            ):
                announce(f"No graph is wrong; running {last.moment} as a whole")
                report = subject.run(self._oracle.executor, whole_model.compare_traced, self._asked)
                if differs := report.last(whole_model.Differs):
                    summary.as_a_whole = FailedAsAWhole(differs.message)
                    return
                summary.whole_calls += bool(report.last(whole_model.Agrees))

    def _note_on_error(self, found: Found) -> list[str]:
        error = self._report.error
        if not (error and self._report.error_is_compiled):
            return []
        return [
            f"The program ended with {error.title}. This run shrinks a different failure, which "
            f"came before it: {found.failure.title}."
        ]


def _at(announce: Announce, moment: Moment, activity: str) -> None:
    announce(f"{activity}: {moment}")
