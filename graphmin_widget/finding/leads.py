"""Turns the record of a program into leads, the likeliest cause first."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphmin_widget.capturing import source_capture
from graphmin_widget.capturing.call import overridden
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.errors import GraphminError
from graphmin_widget.finding.suspect import Lead
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.watched import ABOUT_SPEED, counted
from graphmin_widget.record.events import Called, Ended, Exited, Launched, Rebuilt
from graphmin_widget.record.process import ProcessRecord, Unreadable
from graphmin_widget.record.record import Entry, Record
from graphmin_widget.storage.trust import needs_trust
from graphmin_widget.targets import target_of
from graphmin_widget.workers.executor import Executor

_WATCHED_KINDS = {*Check().kinds, "nan", *ABOUT_SPEED}
_USERS_OWN = (
    "This comes from your own maths, and not from the compiler: eager mode does the same. It is "
    "shrunk without a compiler."
)
_MOST_CALLS_COMPARED = 200


@dataclass(frozen=True)
class Question:
    """What the user wants to know about a program."""

    check: Check
    settings: dict[str, Any]  # that they gave, in place of the program's own
    finding: int | None = None  # the one to shrink, from 1

    @property
    def was_watched_for(self) -> bool:
        """False if only running the calls again can answer it."""
        is_same = not (self.settings.keys() - {"backward"} or self.settings.get("backward"))
        return is_same and _WATCHED_KINDS.issuperset(self.check.kinds)


def ended_badly(record: Record) -> bool:
    exited = record.last(Exited)
    if exited and not exited.stopped_by:
        return bool(exited.status)
    return any(ended.error for each in record.everyone for ended in each.all(Ended))


def adopt(record: Record) -> None:
    """Workers inherit this process's surroundings, and need those that the program had."""
    if not all(process.is_trusted for process in record.everyone):
        raise needs_trust("it holds the code of the program that it watched")
    for process in reversed(record.processes):
        sys.path += [path for path in process.started.paths if path not in sys.path]
        os.environ.update(process.started.variables)


def leads_in(record: Record, question: Question, executor: Executor) -> list[Lead]:
    """It takes a snapshot of the calls that may be needed, so that the user can change them."""
    return list(_Leads(record, question, executor).all())


class _Leads:
    def __init__(self, record: Record, question: Question, executor: Executor) -> None:
        self._record, self._question, self._executor = record, question, executor
        self._check, self._is_here = question.check, not record.last(Launched)

    def all(self) -> Iterator[Lead]:
        record, entries = self._record, self._entries()
        adopt(record)
        leads = [lead for entry in entries for lead in self._of_entry(entry)]
        yield from leads
        if self._question.finding is None and not self._check.is_about_python:
            used = {lead.moment.call for lead in leads if lead.call and lead.moment}
            for process in record.processes:
                yield from (
                    lead
                    for lead in self._of_calls(process, bool(entries))
                    if lead.moment and lead.moment.call not in used
                )
        first = next((lead for lead in leads if not lead.check.is_fatal), None)
        if first or not leads:
            yield from self._of_programs(entries[0] if first else None, first)

    def _entries(self) -> list[Entry]:
        entries, number = self._record.entries(), self._question.finding
        if number is not None:
            if not 0 < number <= len(entries):
                has = counted(len(entries), "finding")
                raise GraphminError(
                    f"There is no finding {number}. The run has {has}, numbered from 1."
                )
            return [entries[number - 1]]
        errors = [e.error for p in self._record.everyone for e in p.all(Ended) if e.error]

        def rank(entry: Entry) -> tuple[bool, bool, bool]:
            """What ended the program comes first. A user's NaN can be intended or harmless."""
            is_last = entry.finding.kind in ("crash", "hang") or any(
                e.title == entry.finding.title for e in errors
            )
            return not is_last, entry.seen.is_doubtful, entry.seen.is_users

        return sorted(
            filter(self._is_wanted, [*entries, *self._record.entries(doubtful=True)]), key=rank
        )

    def _is_wanted(self, entry: Entry) -> bool:
        finding, check = entry.finding, self._check
        if finding.moment.in_backward and self._question.settings.get("backward") is False:
            return False
        if entry.seen.is_doubtful and finding.kind == "nan":  # a scaler's overflow is no answer
            return "nan" in check.kinds and not finding.moment.in_backward
        if entry.seen.is_doubtful and not ended_badly(self._record):
            return False
        if check.kinds == ("nan",) and finding.kind == "mismatch":  # the compiler can make one too
            return "NaN" in finding.title
        is_kind = finding.kind in check.kinds or (finding.kind == "nan" and check == Check())
        return is_kind and bool(re.search(check.match or "", finding.reason))

    def _of_entry(self, entry: Entry) -> Iterator[Lead]:
        finding, seen = entry.finding, entry.seen
        try:
            evidence = seen.evidence.value
        except Unreadable:
            evidence = Evidence(Check((finding.kind,)))  # type: ignore[arg-type]
        for operator in evidence.operators:
            operator.define()
        # A narrow check, so that a fault in our copy of the graph is not taken for the failure.
        is_asked = evidence.failure and self._check != Check() and self._question.finding is None
        check = self._check if is_asked else evidence.check
        is_exact = finding.kind in ("exception", *ABOUT_SPEED)
        lead = Lead(
            check,
            tuple(self._as_asked(case, seen.is_users) for case in evidence.cases),
            expected=evidence.failure if is_exact else None,
            seen=evidence.failure if not self._question.settings else None,
            finding=finding,
            moment=finding.moment,
            notes=(_USERS_OWN,) * seen.is_users,
            is_random=evidence.is_random,
            may_be_patched=self._is_here and not evidence.operators,
        )
        calls = [
            c
            for c in entry.process.all(Called)
            if c.moment.call == finding.moment.call and c.why != "last"
        ]
        if lead.cases or not calls:
            yield lead
        for called in calls[-1:]:
            wide = self._check if finding.kind == "exception" else check
            yield replace(lead, check=wide, cases=(), call=self._call(called), is_suspicious=True)

    def _of_calls(self, process: ProcessRecord, has_findings: bool) -> Iterator[Lead]:
        """The exports, and the calls that the watcher's checks do not answer for."""
        question, coverage = self._question, process.coverage
        is_answered = question.was_watched_for and not (
            self._check.kinds == ("nan",) and coverage.nan_arrival
        )
        is_answered &= (self._check.rtol, self._check.atol) == (None, None)
        latest = {called.moment.call: called for called in process.all(Called)}
        for called in sorted(
            latest.values(), key=lambda each: each.moment.call, reverse=self._is_here
        ):
            is_right = is_answered and called.why == "last" and not coverage.unchecked_calls
            is_wanted = {"exception", "mismatch"} & {*self._check.kinds} and not ended_badly(
                self._record
            )
            if called.why == "raised" and coverage.graphs and is_answered:
                continue  # the program expected that error
            if not is_right or (is_wanted and not has_findings):
                call = self._call(called)
                if not is_answered and self._is_here:  # the user has asked for it to be run again
                    call = replace(call, may_run_here=True)
                yield Lead(
                    self._check,
                    call=call,
                    moment=called.moment,
                    has_right_graphs=is_right,
                    may_be_patched=call.may_run_here,
                )

    def _of_programs(self, entry: Entry | None, first: Lead | None) -> Iterator[Lead]:
        """The Python: the script itself, and what was rebuilt from the objects of a call."""
        record, check, launched = self._record, self._check, self._record.last(Launched)
        if self._question.settings.keys() & {"backend", "dynamic"}:
            return
        if first and (first.check.is_about_python or first.check.kinds == ("missing_error",)):
            check = first.check
        elif not (check.is_about_python or {"exception", "mismatch"} & {*check.kinds}):
            return
        is_suspicious = bool(first or ended_badly(record) or record.watched().unchecked_calls)
        lead = Lead(check, is_suspicious=is_suspicious)
        if first:
            lead = replace(lead, expected=first.expected, finding=first.finding)
        rebuilt = [
            replace(lead, source=lambda each=each: each.source.value)  # type: ignore[misc]
            for each in (entry.process.all(Rebuilt) if entry else ())
            if entry and entry.finding.moment.call in each.calls
        ]
        scripts = []
        for process in (
            record.processes
            if launched and launched.may_repeat and len(record.processes) == 1
            else ()
        ):
            started, calls = process.started, process.coverage.calls
            is_root = started.script and process.coverage.graphs and _is_root(record, process)
            if (
                started.script
                and (is_root or is_suspicious)
                and not (check.is_about_python and not first)
            ):
                most = (
                    max(calls + 1, _MOST_CALLS_COMPARED) if is_suspicious else _MOST_CALLS_COMPARED
                )
                given = (
                    started.script,
                    started.arguments,
                    started.package,
                    self._executor.device,
                    most,
                )
                least = 0 if process.coverage.exports else min(calls, most)
                scripts.append(
                    replace(lead, source=partial(source_capture.from_script, *given), calls=least)
                )
        if check.kinds == ("missing_error",):  # it may catch the error, and check that itself
            scripts += [replace(each, check=self._check) for each in scripts]
        # The script has the user's own checks. For a graph break, the few calls are quicker.
        yield from [*rebuilt, *scripts] if check.is_about_python else [*scripts, *rebuilt]

    def _call(self, called: Called) -> UserCall:
        user = called.call.value
        if not (user.packed or user.why_not_packed):
            user = UserCall.saved(user.call, self._executor.folder)
        is_export = target_of(user.call.settings).exports
        given = (
            {}
            if is_export and "backend" not in self._question.settings
            else self._question.settings
        )
        return user.with_settings(overridden(user.call.settings, given))

    def _as_asked(self, case: Case, is_users: bool) -> Case:
        settings = overridden(case.settings, self._question.settings)
        case = replace(case, settings=settings.without_compiler() if is_users else settings)
        return case.with_tensors_in(self._executor.folder) if self._executor.folder else case


def _is_root(record: Record, process: ProcessRecord) -> bool:
    launched, exited = record.last(Launched), record.last(Exited)
    return bool(
        launched and launched.pid == process.started.pid and exited and not exited.stopped_by
    )
