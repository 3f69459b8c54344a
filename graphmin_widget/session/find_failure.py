"""Finds the failure to shrink, and the graph that shows it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from graphmin_widget.capturing import (
    export_capture,
    graph_capture,
    other_sizes,
    tracer,
    whole_model,
)
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.user_call import Subject, UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks import crashes
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.checks.report import Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.watched import Watched
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.session import recheck
from graphmin_widget.session.not_found import (
    FailedAsAWhole,
    FailedOtherwise,
    NotFound,
    NotReproduced,
    Passed,
    Stopped,
    Tried,
    WorkerLacks,
)
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter
from graphmin_widget.targets.running import NotCompared
from graphmin_widget.workers.pool import CannotSend

_MOST_REPEATED_CALLS = 8
Announce = Callable[[str], None]


@dataclass(frozen=True)
class Found:
    case: Case
    failure: Failure
    notes: tuple[str, ...] = ()
    rate: Rate | None = None  # if it was seen to be flaky
    call: Call | None = None  # if the graph was captured from one
    is_flaky: bool = False
    # Failures in the user's own code that this failure causes.
    explains: tuple[Failure, ...] = ()
    watched: Watched | None = None  # if it was seen in a running program

    def noting(self, *notes: str) -> "Found":
        return replace(self, notes=(*self.notes, *notes))


def find_failure(
    subjects: Sequence[Subject],
    oracle: Oracle,
    announce: Announce,
    caught: Failure | None = None,
    may_be_patched: bool = True,
) -> Found | NotFound:
    """Looks for a failure in workers, and then, if `may_be_patched`, in the user's own process.

    `caught` is the exception that the user saw. A different failure is returned only if no graph
    shows that one.
    """
    caught = caught if caught and oracle.check.wants(caught) else None
    first = _Search(oracle, announce, caught, subjects[0])
    if found := first.among(subjects):
        return _completed(found, oracle)
    last = first
    if oracle.executor.pool.isolated and _is_worth_trying_here(
        first.result(), oracle, may_be_patched
    ):
        last = _Search(oracle, announce, caught, subjects[0], tries_whole=not first.tried_whole)
        with oracle.executor.in_this_process():
            found = last.among(subjects)
        if found := found or (None if first.substitute else last.substitute):
            oracle.executor.stay_in_process()
            return _completed(found.noting(_why_in_this_process(first.result())), oracle)
    return _completed(first.substitute, oracle) if first.substitute else last.result()


class _Search:
    """One pass over the subjects, either in workers or in this process."""

    def __init__(
        self,
        oracle: Oracle,
        announce: Announce,
        caught: Failure | None,
        first: Subject,
        tries_whole: bool = True,
    ) -> None:
        self._oracle, self._announce, self._caught = oracle, announce, caught
        self._settings, self._tries_whole = _settings_of(first), tries_whole
        self._tried: list[Tried] = []
        self.substitute: Found | None = None  # the first failure that is not the caught one
        self.tried_whole = False

    def result(self) -> NotFound:
        return NotFound(tuple(self._tried), self._settings, self._oracle.check, self._caught)

    def among(self, subjects: Sequence[Subject]) -> Found | None:
        try:
            for found in (found for subject in subjects for found in self._failures(subject)):
                if not self._caught or _accounts_for(found, self._caught):
                    return found
                self.substitute = self.substitute or found.noting(
                    f"The error that was caught ({self._caught.title}) did not happen again in any "
                    f"graph. This run shrinks a different failure: {found.failure.title}."
                )
        except CannotSend as error:
            self._tried.append(WorkerLacks(str(error)))
        return None

    def _failures(self, subject: Subject) -> Iterator[Found]:
        start = len(self._tried)
        if isinstance(subject, Case):
            self._oracle.executor.warm_up(target_of(subject.settings))
            yield from self._in_case(subject)
            yield from self._retry_for_flakiness(self._tried[start:])
            return
        note = f"The model was captured in this process, because {subject.why_not_packed}."
        is_exported = isinstance(target_of(subject.call.settings, self._oracle.check), Exporter)
        for found in self._in_export(subject) if is_exported else self._in_call(subject, start):
            found = replace(found, call=subject.call)
            yield found.noting(note) if subject.why_not_packed else found

    def _in_call(self, user: UserCall, start: int) -> Iterator[Found]:
        oracle, settings = self._oracle, user.call.settings
        self._announce("Capturing the graph")
        report = user.run(
            oracle.executor, graph_capture.capture, oracle.executor.folder, oracle.executor.timeout
        )
        stopped = _stopped(report)
        if disagreement := report.last(graph_capture.Disagrees):
            self._tried.append(
                NotReproduced(f"In our copy of a captured graph, {disagreement.how}")
            )
            return
        cases = _cases_in(report, user.call)
        for number, case in enumerate(cases, 1):
            place = f" in graph {number} of {len(cases)}" if len(cases) > 1 else ""
            for found in self._in_case(case, place, None if stopped else user):
                yield _noting_later_failure(
                    found, stopped if target_of(settings).uses_dynamo else None
                )
        graphs = self._tried[start:]
        if stopped or self._needs_no_compiler(settings):
            yield from self._in_trace(user, stopped)
        # The trace is of the same model, so it is tried again only if there are no graphs.
        was_traced = len(self._tried) > start + len(graphs)
        if not any(isinstance(each, Stopped) for each in self._tried[start:]):
            spent = 1 + bool(graphs and was_traced)
            yield from self._retry_for_flakiness(graphs or self._tried[start:], spent)
        is_healthy = all(isinstance(each, Passed) for each in self._tried[start:])
        if is_healthy and self._tries_whole and not self.substitute:
            self._announce("No graph fails alone; running the whole model")
            self._tried += self._as_a_whole(user)

    def _in_export(self, user: UserCall) -> Iterator[Found]:
        """Export may raise before it has a graph, so the calls of eager mode are tried first."""
        executor, start = self._oracle.executor, len(self._tried)
        if not executor.cluster:
            target_of(user.call.settings).require_installed()
        self._announce("Recording the model's calls")
        report = user.run(executor, export_capture.trace, executor.folder, False)
        if _stopped(report):
            yield from self._in_trace(user, None)
            return
        for ran in report.all(graph_capture.GraphRan):
            yield from self._in_exported_case(ran.case)
        if self.substitute or not all(isinstance(each, Passed) for each in self._tried[start:]):
            return
        self._announce("No call fails; exporting the whole model")
        report = user.run(executor, export_capture.compare, self._oracle.check)
        stopped, differs = _stopped(report), report.last(whole_model.Differs)
        self._tried += filter(None, [stopped, FailedAsAWhole(differs.message) if differs else None])
        if stopped or differs:  # the model may take another path while it is exported
            report = user.run(executor, export_capture.trace, executor.folder, True)
            for ran in report.all(graph_capture.GraphRan):
                yield from self._in_exported_case(ran.case)

    def _in_exported_case(self, case: Case) -> Iterator[Found]:
        yield from self._in_case(case)
        for is_larger in (True, False):
            if other := other_sizes.resized(case, is_larger):
                # Export's own guards say whether that size is allowed.
                guarded = replace(other, settings=replace(other.settings, backend="export"))
                failure = self._oracle.ask(self._oracle.query(guarded)).failure
                if not failure or failure.kind == "mismatch":
                    yield from self._in_case(other, " at another size")
                    return

    def _in_trace(self, user: UserCall, by_dynamo: Stopped | None) -> Iterator[Found]:
        """Looks in a trace of the calls that eager mode makes, which works without Dynamo."""
        self._announce("Tracing the model without Dynamo")
        settings = user.call.settings
        report = user.run(self._oracle.executor, graph_capture.trace, self._oracle.executor.folder)
        in_eager = _stopped(report)
        if self._needs_no_compiler(settings) and not in_eager:
            by_dynamo = None  # no compiler is involved, so Dynamo's failure does not matter
        self._tried += filter(None, [in_eager, by_dynamo])
        case = tracer.traced_case(report, settings)
        for found in self._in_case(case) if case else ():
            is_eager = found.failure.kind == "exception" and found.failure.during == "eager"
            if in_eager and _accounts_for(found, in_eager.failure):
                stops = (stop.failure for stop in (in_eager, by_dynamo) if stop)
                yield replace(found, explains=tuple(stops))
            elif in_eager:
                if not is_eager:  # or the program handled this exception, and raised another
                    yield _noting_later_failure(found, in_eager)
            elif is_eager and not self._may_fail_eagerly(settings):
                self._tried.append(NotReproduced(found.failure.message))
            elif not by_dynamo or _accounts_for(found, by_dynamo.failure):
                yield found

    def _in_case(
        self, case: Case, place: str = "", user: UserCall | None = None
    ) -> Iterator[Found]:
        """`user` is the call that the case was captured from, if that ran to its end."""
        oracle, settings = self._oracle, case.settings
        self._announce(f"Confirming the failure{place}")
        case = oracle.surveyed(moved_to(case, oracle.executor.device))
        for query in self._queries(case):
            query = replace(query, runs=flakiness.TRIES_BEFORE_GIVING_UP)
            outcome = oracle.ask(query)
            if user and (reason := self._why_not_reproduced(outcome, user, settings)):
                self._tried.append(NotReproduced(reason))
            elif found := self._judged(query, outcome):
                yield found.noting(*_graph_break_note(outcome)) if user else found
                return

    def _retry_for_flakiness(self, tried: list[Tried], spent: int = 1) -> Iterator[Found]:
        if any(isinstance(each, Stopped | WorkerLacks | NotReproduced) for each in tried):
            return
        cheap = [
            each.query
            for each in tried
            if isinstance(each, Passed) and each.seconds < flakiness.SECONDS_BEFORE_GIVING_UP
        ]
        if cheap:
            self._announce("It passed; trying again, in case the failure is flaky")
        for query in flakiness.another_chance(self._oracle, cheap, spent):
            outcome = self._oracle.ask(query)
            if outcome.failure and (found := self._judged(query, outcome)):
                yield found
                return

    def _judged(self, query: Query, outcome: Outcome) -> Found | None:
        oracle, failure = self._oracle, outcome.failure
        if not failure:
            self._tried.append(Passed(replace(query, case=outcome.case), outcome.seconds))
            self._tried += outcome.report.all(NotCompared)
        elif outcome.broken and not oracle.executor.pool.isolated:
            raise _cannot_run(failure, oracle)
        elif outcome.broken:
            first_line = failure.text.partition("\n")[0]
            self._tried.append(WorkerLacks(f"a worker lacks something ({first_line})"))
        elif oracle.check.wants(failure):
            return Found(outcome.case, failure, is_flaky=bool(query.repeat) or outcome.runs > 1)
        else:
            self._tried.append(FailedOtherwise(failure))
        return None

    def _why_not_reproduced(self, outcome: Outcome, user: UserCall, settings: Settings) -> str:
        """Returns a reason if graphmin's copy of the graph fails or breaks where the model ran."""
        failure = outcome.failure
        if failure and failure.kind == "exception" and not outcome.broken:
            in_backend = failure.text.startswith(("BackendCompilerFailed", "InductorError"))
            if failure.during == "eager" and not self._may_fail_eagerly(settings):
                return failure.message
            if failure.during != "eager" and not in_backend and "from user code" in failure.text:
                return failure.message
        # A split graph compiles differently, so its failure counts only if the model fails too.
        if outcome.graph_break and not (failure and self._fails_whole(user)):
            return f"Our copy of one graph breaks into several: {outcome.graph_break}"
        return ""

    def _may_fail_eagerly(self, settings: Settings) -> bool:
        """True if an eager error can be real: capture ran only forward, on the model's device."""
        return settings.backward or self._oracle.executor.device != settings.device

    def _as_a_whole(self, user: UserCall) -> list[Tried]:
        check = self._oracle.check
        if not (
            target_of(user.call.settings).uses_dynamo and {"exception", "mismatch"} & {*check.kinds}
        ):
            return []
        self.tried_whole = True
        report = user.run(self._oracle.executor, whole_model.find_difference, check)
        stopped = _stopped(report)
        shown = stopped.failure if stopped else report.last(whole_model.Differs)
        return [FailedAsAWhole(shown.message)] if shown else []

    def _fails_whole(self, user: UserCall) -> bool:
        report = user.run(self._oracle.executor, whole_model.compare, self._oracle.check)
        return bool(_stopped(report) or report.last(whole_model.Differs))

    def _queries(self, case: Case) -> Iterator[Query]:
        oracle = self._oracle
        yield oracle.query(case)
        random = [node.name for node in case.graph.nodes if node.facts.random]
        if random and "mismatch" in oracle.check.kinds:
            # Results that depend on random numbers can be compared once those numbers are inputs.
            yield oracle.query(cut(case.graph, random).apply(case), base=case)

    def _needs_no_compiler(self, settings: Settings) -> bool:
        """True if the failure can also be in code that Dynamo skips, or span several graphs."""
        return not target_of(settings).uses_dynamo or self._oracle.check.kinds in (
            ("nan",),
            ("custom",),
        )


def _completed(found: Found, oracle: Oracle) -> Found:
    """Spends a few more queries on the chosen failure, for its rate or its first wrong value."""
    case, failure = found.case, found.failure
    if failure.during == "eager" and target_of(case.settings).compiles:
        case = replace(case, settings=case.settings.without_compiler())
        found = found.noting("It fails in eager mode too, so no compiler is used.")
    if found.is_flaky:
        return replace(
            found, case=case, rate=flakiness.measured(oracle, oracle.query(case, failure))
        )
    return replace(found, case=case, failure=recheck.with_first_difference(case, failure, oracle))


def _cases_in(report: Report, call: Call) -> list[Case]:
    """Returns each graph's first run and the last few repeats. An interrupted one comes first."""
    runs = [
        (ran.earlier_runs, ran.case if call.in_parts else _with_settings(ran.case, call.settings))
        for ran in report.all(graph_capture.GraphRan)
    ]
    repeats = [case for count, case in runs if count][-_MOST_REPEATED_CALLS:]
    cases = [case for count, case in runs if not count] + repeats
    last = [] if report.ending == "finished" else [case for _, case in runs[-1:]]
    return last + [case for case in cases if case not in last]


def _with_settings(case: Case, settings: Settings) -> Case:
    return replace(case, settings=replace(settings, state=case.settings.state))


def _stopped(report: Report) -> Stopped | None:
    if report.ending == "finished":
        return None
    raised_at = report.last(graph_capture.RaisedAt)
    return Stopped(report.error or crashes.describe(report), raised_at.line if raised_at else "")


def _accounts_for(found: Found, seen: Failure) -> bool:
    """True if `found` is the failure that was `seen` in the user's own code."""
    if seen.is_fatal:  # a hang in capture is ended from within, and looks like a crash
        return found.failure.is_fatal
    return any(failure.has_same_cause(seen) for failure in (found.failure, *found.explains))


def _noting_later_failure(found: Found, stopped: Stopped | None) -> Found:
    if not stopped or _accounts_for(found, stopped.failure):
        return found
    where = f" at {stopped.line}" if stopped.line else ""
    return found.noting(
        f"Later, the model also fails with {stopped.failure.title}{where}. This run shrinks a "
        f"different failure: {found.failure.title}."
    )


def _graph_break_note(outcome: Outcome) -> list[str]:
    note = (
        f"Our copy of the graph breaks into several ({outcome.graph_break}), so it is not compiled "
        "exactly as your model is. Your whole model was seen to fail too."
    )
    return [note] if outcome.graph_break else []


def _is_worth_trying_here(result: NotFound, oracle: Oracle, may_be_patched: bool) -> bool:
    failures = [e.failure for e in result.tried if isinstance(e, FailedOtherwise | Stopped)]
    could_kill = oracle.check.is_fatal or any(failure.is_fatal for failure in failures)
    is_settled = any(isinstance(each, FailedAsAWhole | NotReproduced) for each in result.tried)
    is_settled |= any(
        result.caught and s.failure.has_same_cause(result.caught) for s in result.all(Stopped)
    )
    has_reason = may_be_patched or bool(result.all(WorkerLacks))
    return oracle.executor.could_run_here and has_reason and not (could_kill or is_settled)


def _why_in_this_process(in_workers: NotFound) -> str:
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


def _settings_of(subject: Subject) -> Settings:
    return subject.settings if isinstance(subject, Case) else subject.call.settings
