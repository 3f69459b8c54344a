"""Finds the failure to chase, and the graph that shows it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from graphmin_widget.capture import graph_capture, tracer, whole_model
from graphmin_widget.capture.call import Call
from graphmin_widget.capture.user_call import Subject, UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks import crashes
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.checks.report import Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce import flakiness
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
from graphmin_widget.workers import devices
from graphmin_widget.workers.executor import Runner
from graphmin_widget.workers.pool import CannotSend

_MOST_REPEATED_CALLS = 8
_FATAL = ("crash", "hang")
Announce = Callable[[str], None]


@dataclass(frozen=True)
class Found:
    case: Case
    failure: Failure
    notes: tuple[str, ...] = ()
    rate: Rate | None = None  # if it was seen to be flaky
    call: Call | None = None  # if the graph was captured from one
    is_flaky: bool = False
    # The failures of the user's own code that this one is the cause of.
    explains: tuple[Failure, ...] = ()

    def noting(self, *notes: str) -> "Found":
        return replace(self, notes=(*self.notes, *notes))


def find_failure(
    subjects: Sequence[Subject],
    runner: Runner,
    announce: Announce,
    caught: Failure | None = None,
    may_be_patched: bool = True,
) -> Found | NotFound:
    """Looks in workers first. With `may_be_patched`, it then looks in the user's own process.

    `caught` is the exception that the user saw. Any other failure is only a last resort.
    """
    caught = caught if caught and runner.check.wants(caught) else None
    first = _Search(runner, announce, caught, subjects[0])
    if found := first.among(subjects):
        return _completed(found, runner)
    last = first
    if runner.pool.isolated and _is_worth_trying_here(first.result(), runner, may_be_patched):
        last = _Search(runner, announce, caught, subjects[0], tries_whole=not first.tried_whole)
        with runner.in_this_process():
            found = last.among(subjects)
        if found := found or (None if first.substitute else last.substitute):
            runner.stay_in_process()
            return _completed(found.noting(_why_in_this_process(first.result())), runner)
    return _completed(first.substitute, runner) if first.substitute else last.result()


class _Search:
    """One look through the subjects, in workers or in this process."""

    def __init__(
        self,
        runner: Runner,
        announce: Announce,
        caught: Failure | None,
        first: Subject,
        tries_whole: bool = True,
    ) -> None:
        self._runner, self._announce, self._caught = runner, announce, caught
        self._settings, self._tries_whole = _settings_of(first), tries_whole
        self._tried: list[Tried] = []
        self.substitute: Found | None = None  # the first failure that is not the caught one
        self.tried_whole = False

    def result(self) -> NotFound:
        return NotFound(tuple(self._tried), self._settings, self._runner.check, self._caught)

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
            self._warm_up(subject.settings)
            yield from self._in_case(subject)
            yield from self._asking_again(self._tried[start:])
            return
        note = f"The model was captured in this process, because {subject.why_not_packed}."
        for found in self._in_call(subject, start):
            found = replace(found, call=subject.call)
            yield found.noting(note) if subject.why_not_packed else found

    def _in_call(self, user: UserCall, start: int) -> Iterator[Found]:
        runner, settings = self._runner, user.call.settings
        self._announce("Capturing the graph")
        self._warm_up(settings)
        report = user.run(runner, graph_capture.capture, runner.folder, runner.timeout)
        stopped = _stopped(report)
        for reason in report.all("disagrees"):
            self._tried.append(NotReproduced(f"In our copy of a captured graph, {reason}"))
            return
        cases = _cases_in(report, user.call)
        for number, case in enumerate(cases, 1):
            place = f" in graph {number} of {len(cases)}" if len(cases) > 1 else ""
            for found in self._in_case(case, place, None if stopped else user):
                yield _beside(found, stopped if _is_compiled(settings) else None)
        graphs = self._tried[start:]
        if stopped or self._needs_no_compiler(settings):
            yield from self._in_trace(user, stopped)
        # The trace is of the same model, so it is tried again only if there are no graphs.
        was_traced = len(self._tried) > start + len(graphs)
        yield from self._asking_again(
            graphs or self._tried[start:], 1 + bool(graphs and was_traced)
        )
        is_healthy = all(isinstance(each, Passed) for each in self._tried[start:])
        if is_healthy and self._tries_whole and not self.substitute:
            self._announce("No graph fails alone; running the whole model")
            self._tried += self._as_a_whole(user)

    def _in_trace(self, user: UserCall, by_dynamo: Stopped | None) -> Iterator[Found]:
        """Looks in the calls that eager mode makes, which needs no graph from Dynamo."""
        self._announce("Tracing the model without Dynamo")
        settings = user.call.settings
        report = user.run(self._runner, graph_capture.trace, self._runner.folder)
        in_eager = _stopped(report)
        if self._needs_no_compiler(settings) and not in_eager:
            by_dynamo = None  # whatever Dynamo made of it is beside the point
        self._tried += filter(None, [in_eager, by_dynamo])
        case = tracer.traced_case(report, settings)
        for found in self._in_case(case) if case else ():
            is_eager = found.failure.kind == "exception" and found.failure.stage == "eager"
            if in_eager and _accounts_for(found, in_eager.failure):
                stops = (stop.failure for stop in (in_eager, by_dynamo) if stop)
                yield replace(found, explains=tuple(stops))
            elif in_eager:
                if not is_eager:  # or the program handled this exception, and raised another
                    yield _beside(found, in_eager)
            elif is_eager and not self._may_fail_eagerly(settings):
                self._tried.append(NotReproduced(found.failure.message))
            elif not by_dynamo or _accounts_for(found, by_dynamo.failure):
                yield found

    def _in_case(
        self, case: Case, place: str = "", user: UserCall | None = None
    ) -> Iterator[Found]:
        """`user` is the call that the case was captured from, if that ran to its end."""
        runner, settings = self._runner, case.settings
        self._announce(f"Confirming the failure{place}")
        case = runner.surveyed(devices.moved(case, runner.device))
        for query in self._queries(case):
            query = replace(query, runs=flakiness.TRIES_BEFORE_GIVING_UP)
            outcome = runner.ask(query)
            if user and (reason := self._why_it_is_our_doing(outcome, user, settings)):
                self._tried.append(NotReproduced(reason))
            elif found := self._judged(query, outcome):
                yield found.noting(*_graph_break_note(outcome)) if user else found
                return

    def _asking_again(self, tried: list[Tried], spent: int = 1) -> Iterator[Found]:
        if any(isinstance(each, Stopped | WorkerLacks | NotReproduced) for each in tried):
            return
        cheap = [
            each.query
            for each in tried
            if isinstance(each, Passed) and each.seconds < flakiness.SECONDS_BEFORE_GIVING_UP
        ]
        if cheap:
            self._announce("It passed; trying again, in case the failure is flaky")
        for query in flakiness.another_chance(self._runner, cheap, spent):
            outcome = self._runner.ask(query)
            if outcome.failure and (found := self._judged(query, outcome)):
                yield found
                return

    def _judged(self, query: Query, outcome: Outcome) -> Found | None:
        runner, failure = self._runner, outcome.failure
        if not failure:
            self._tried.append(Passed(replace(query, case=outcome.case), outcome.seconds))
        elif outcome.broken and not runner.pool.isolated:
            raise _cannot_run(failure, runner)
        elif outcome.broken:
            first_line = failure.text.partition("\n")[0]
            self._tried.append(WorkerLacks(f"a worker lacks something ({first_line})"))
        elif runner.check.wants(failure):
            return Found(outcome.case, failure, is_flaky=bool(query.repeat) or outcome.runs > 1)
        else:
            self._tried.append(FailedOtherwise(failure))
        return None

    def _why_it_is_our_doing(self, outcome: Outcome, user: UserCall, settings: Settings) -> str:
        """Our function fails or breaks where the user's own code was just seen to get through."""
        failure = outcome.failure
        if failure and failure.kind == "exception" and not outcome.broken:
            in_backend = failure.text.startswith(("BackendCompilerFailed", "InductorError"))
            if failure.stage == "eager" and not self._may_fail_eagerly(settings):
                return failure.message
            if failure.stage != "eager" and not in_backend and "from user code" in failure.text:
                return failure.message
        # Split, it is compiled differently, so its failure counts only if the model's own does.
        if outcome.graph_break and not (failure and self._fails_whole(user)):
            return f"Our copy of one graph breaks into several: {outcome.graph_break}"
        return ""

    def _may_fail_eagerly(self, settings: Settings) -> bool:
        """The user's code was seen to finish, but only its forward pass, and on its own device."""
        return settings.backward or self._runner.device != settings.device

    def _as_a_whole(self, user: UserCall) -> list[Tried]:
        check = self._runner.check
        if not (_is_compiled(user.call.settings) and {"exception", "mismatch"} & {*check.kinds}):
            return []
        self.tried_whole = True
        report = user.run(self._runner, whole_model.find_difference, check)
        stopped = _stopped(report)
        message = stopped.failure.message if stopped else report.last("differs")
        return [FailedAsAWhole(message)] if message else []

    def _fails_whole(self, user: UserCall) -> bool:
        report = user.run(self._runner, whole_model.compare, self._runner.check)
        return bool(_stopped(report) or report.last("differs"))

    def _queries(self, case: Case) -> Iterator[Query]:
        runner = self._runner
        yield runner.query(case)
        random = [node.name for node in case.graph.nodes if node.facts.random]
        if random and "mismatch" in runner.check.kinds:
            # What depends on random numbers can be compared once they are inputs.
            yield runner.query(cut(case.graph, random).apply(case), base=case)

    def _needs_no_compiler(self, settings: Settings) -> bool:
        """Then the failure may as well be in code that Dynamo skips, or span its graphs."""
        return not _is_compiled(settings) or self._runner.check.kinds in (("nan",), ("custom",))

    def _warm_up(self, settings: Settings) -> None:
        if _is_compiled(settings):
            self._runner.pool.warm_up(inductor=settings.backend == "inductor")


def _completed(found: Found, runner: Runner) -> Found:
    """With what is worth a few more queries, now that this is the failure to chase."""
    case, failure = found.case, found.failure
    if failure.stage == "eager" and case.settings.backend is not None:
        case = replace(case, settings=case.settings.without_compiler())
        found = found.noting("It fails in eager mode too, so no compiler is used.")
    if found.is_flaky:
        return replace(
            found, case=case, rate=flakiness.measured(runner, runner.query(case, failure))
        )
    return replace(found, case=case, failure=recheck.with_first_difference(case, failure, runner))


def _cases_in(report: Report, call: Call) -> list[Case]:
    """Each graph's first run and the last few repeats. The one that was running comes first."""
    runs = [
        (count, case if call.in_parts else _with_settings(case, call.settings))
        for count, case in report.all("case")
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
    failure = report.last("error") if report.ending == "error" else crashes.describe(report)
    return Stopped(failure, report.last("line", ""))


def _accounts_for(found: Found, seen: Failure) -> bool:
    """Whether it is the failure that was `seen` in the user's own code."""
    if seen.kind in _FATAL:  # a hang in capture is ended from within, and looks like a crash
        return found.failure.kind in _FATAL
    return any(failure.has_same_cause(seen) for failure in (found.failure, *found.explains))


def _beside(found: Found, stopped: Stopped | None) -> Found:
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


def _is_worth_trying_here(result: NotFound, runner: Runner, may_be_patched: bool) -> bool:
    failures = [e.failure for e in result.tried if isinstance(e, FailedOtherwise | Stopped)]
    could_kill = runner.check.is_fatal or any(failure.kind in _FATAL for failure in failures)
    is_settled = any(isinstance(each, FailedAsAWhole | NotReproduced) for each in result.tried)
    has_reason = may_be_patched or bool(result.all(WorkerLacks))
    return runner.could_run_here and has_reason and not (could_kill or is_settled)


def _why_in_this_process(in_workers: NotFound) -> str:
    reasons = [lack.reason for lack in in_workers.all(WorkerLacks)]
    reasons.append("the failure shows here but not in a fresh worker, which lacks your patches")
    return (
        f"Running in this process, with no protection from crashes, because {reasons[0]}. "
        "To use workers, make those changes in a function and pass it as setup=."
    )


def _cannot_run(failure: Failure, runner: Runner) -> GraphminError:
    if runner.check.predicate:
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


def _is_compiled(settings: Settings) -> bool:
    return settings.backend not in (None, "torchscript")
