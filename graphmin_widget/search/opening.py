"""Finds the failure to chase, and the graph that shows it."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from graphmin_widget.case import devices
from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import cut
from graphmin_widget.checks import deaths
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.query import Query
from graphmin_widget.checks.rate import Rate
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.search import advice, probing, repeating
from graphmin_widget.search.runner import Runner
from graphmin_widget.sources import capture, graphs, tracer
from graphmin_widget.sources.call import Call
from graphmin_widget.workers.pool import CannotSend

_MOST_REPEATED_CALLS = 8
_NO_IMPORT = re.compile("ModuleNotFoundError|ImportError|Can't get attribute")


@dataclass(frozen=True)
class Found:
    case: Case
    failure: Failure
    notes: tuple[str, ...] = ()
    rate: Rate | None = None  # if it was seen to be flaky
    call: Call | None = None  # if the graph was captured from one


class Opening:
    """Takes what it needs from the user's objects at once, so that they are free to change."""

    def __init__(self, call: Call | Case, runner: Runner) -> None:
        self._runner, self._device = runner, runner.device
        self._cases: list[Case] | None = None
        self._packed: capture.PackedCall | None = None
        self._obstacle = ""  # why workers could not be used
        self._seen: list[Failure] = []  # failures of kinds that were not asked for
        self._stopped: Report | None = None  # how the user's code ended, if it did not finish
        self._captured_whole = self._has_graph = False
        self._artefact: Failure | None = None
        self._notes: list[str] = []
        self._passed: list[Query] = []  # those that are cheap to ask again
        self._tries = 1
        self._settings = call.settings
        self._call: Call | None = None
        if isinstance(call, Case):
            self._cases = [call]
        elif graphs.is_graph(call):
            self._cases = [graphs.case_of(call, runner.folder)]
        else:
            self._call = call
            try:
                if runner.pool.isolated:
                    self._packed = capture.PackedCall.of(call, runner.folder)
            except Exception as error:
                self._obstacle = f"the model cannot be sent to another process ({error})"

    def find(self, announce: Callable[[str], None], may_be_patched: bool) -> Found:
        """With `may_be_patched`, what passes in a worker is tried in the user's own process."""
        runner = self._runner
        if runner.pool.isolated:
            try:
                if not self._obstacle and (found := self._search(announce)):
                    return found
            except CannotSend as error:
                self._obstacle = str(error)
            is_worth_trying = runner.could_run_here and (may_be_patched or self._obstacle)
            if self._could_kill_this_process() or not is_worth_trying:
                raise self._no_failure()
            self._try_whole(announce)
            runner.stay_in_process()
            self._notes = [advice.in_process(self._obstacle)]
            self._obstacle, self._stopped = "", None
        if found := self._search(announce):
            return found
        raise self._no_failure()

    def _search(self, announce: Callable[[str], None]) -> Found | None:
        self._passed, self._tries = [], 1
        if found := self._in_each_graph(announce):
            return found
        announce("It passed; trying again, in case the failure is flaky")
        for query in repeating.another_chance(self._runner, self._passed[:], self._tries):
            if found := self._ask(query):
                return found
        return None

    def _in_each_graph(self, announce: Callable[[str], None]) -> Found | None:
        cases = self._cases
        if cases is None:
            announce("Capturing the graph")
            cases = self._captured()
        for number, case in enumerate(cases, 1):
            announce(
                "Confirming the failure" + f" in graph {number} of {len(cases)}" * (len(cases) > 1)
            )
            if found := self._confirm(case):
                return found
        if self._cases is None and (self._stopped or self._needs_no_compiler()):
            announce("Tracing the model without Dynamo")
            return self._confirm_traced(cases)
        self._cases = cases if not self._obstacle else self._cases
        return None

    def _captured(self) -> list[Case]:
        runner = self._runner
        job = partial(capture.capture, self._source(), runner.folder, runner.timeout)
        ticket = runner.submit(job, capture.TIME_TO_TRACE)
        self._warm_up()
        report = self._here_if_need_be(job, runner.run(job, ticket, capture.TIME_TO_TRACE))
        runs = [
            (count, replace(case, settings=replace(self._settings, state=case.settings.state)))
            for count, case in report.all("case")
        ]
        repeats = [case for count, case in runs if count][-_MOST_REPEATED_CALLS:]
        cases = [case for count, case in runs if not count] + repeats
        self._captured_whole = report.ending == "finished"
        if not self._captured_whole:
            self._stopped = report
            last = [case for _, case in runs[-1:]]
            cases = last + [case for case in cases if case not in last]
        return cases

    def _here_if_need_be(self, job: Job, report: Report) -> Report:
        """A graph seldom needs the packages that its model does."""
        error = report.last("error")
        if not (self._runner.cluster and error and _NO_IMPORT.search(error.text)):
            return report
        with self._runner.off_the_cluster():
            return self._runner.run(job, None, capture.TIME_TO_TRACE)

    def _confirm(self, case: Case) -> Found | None:
        runner, self._has_graph = self._runner, True
        self._warm_up()
        case = runner.surveyed(devices.moved(case, self._device))
        for query in self._queries(case):
            if found := self._ask(replace(query, runs=repeating.TRIES_BEFORE_GIVING_UP)):
                return found
        return None

    def _ask(self, query: Query) -> Found | None:
        runner = self._runner
        outcome = runner.ask(query)
        if not (failure := outcome.failure):
            is_cheap = not query.repeat and outcome.seconds < repeating.SECONDS_BEFORE_GIVING_UP
            self._passed += [replace(query, case=outcome.case)] * is_cheap
        elif outcome.broken:
            if not runner.pool.isolated:
                raise advice.cannot_run(failure, runner.check)
            self._obstacle = f"a worker lacks something ({failure.text.splitlines()[0]})"
        elif self._is_our_doing(failure):
            self._artefact = failure
        elif runner.check.wants(failure):
            return self._found(outcome.case, failure, bool(query.repeat) or outcome.runs > 1)
        else:
            self._seen.append(failure)
        return None

    def _is_our_doing(self, failure: Failure) -> bool:
        """True if it comes where the user's own code was just seen to get through."""
        if not self._captured_whole or failure.kind != "exception":
            return False
        if failure.stage == "eager":
            return not self._settings.backward and self._device == self._settings.device
        in_backend = failure.text.startswith(("BackendCompilerFailed", "InductorError"))
        return not in_backend and "from user code" in failure.text

    def _queries(self, case: Case) -> Iterator[Query]:
        runner = self._runner
        yield runner.query(case)
        random = [node.name for node in case.graph.nodes if node.facts.random]
        if random and "mismatch" in runner.check.kinds:
            # What depends on random numbers can be compared once they are inputs.
            pinned = cut(case.graph, random).apply(case)
            yield runner.query(pinned, base=case)

    def _needs_no_compiler(self) -> bool:
        """Then the failure may as well be in code that Dynamo skips, or span its graphs."""
        is_eager = self._settings.backend in (None, "torchscript")
        return is_eager or self._runner.check.kinds in (("nan",), ("custom",))

    def _confirm_traced(self, cases: list[Case]) -> Found | None:
        job = partial(capture.trace, self._source(), self._runner.folder)
        report = self._here_if_need_be(job, self._runner.run(job))
        case = tracer.traced_case(report, self._settings)
        if self._needs_no_compiler() and report.ending == "finished":
            self._stopped = None  # whatever Dynamo made of it is beside the point
        dynamo_failure = self._stopped and self._stopped.last("error")
        if report.ending != "finished":
            self._stopped, dynamo_failure = report, None
        self._captured_whole = False
        if not (self._stopped or self._obstacle):  # the user's code need not run again
            self._cases = [*cases, *filter(None, [case])]
        own_graphs = self._passed[:]
        found = case and self._confirm(case)
        if case and own_graphs:  # it is the same model, so that was a try
            self._passed, self._tries = own_graphs, 2
        if found and (not dynamo_failure or found.failure.headline == dynamo_failure.headline):
            return found
        return None

    def _found(self, case: Case, failure: Failure, is_flaky: bool) -> Found:
        if failure.stage == "eager" and case.settings.backend is not None:
            self._notes.append("It fails in eager mode too, so no compiler is used.")
            case = replace(case, settings=case.settings.without_compiler())
        runner, rate = self._runner, None
        if is_flaky:
            rate = repeating.measured(runner, runner.query(case, failure))
        else:
            failure = probing.with_first_difference(case, failure, runner)
        return Found(case, failure, tuple(self._notes), rate, self._call)

    def _try_whole(self, announce: Callable[[str], None]) -> None:
        is_compiled = self._settings.backend not in (None, "torchscript")
        is_usual = "exception" in self._runner.check.kinds and not (self._seen or self._artefact)
        if self._packed and is_compiled and is_usual and not (self._stopped or self._obstacle):
            announce("No graph fails alone; running the whole model")
            report = self._runner.run(
                partial(capture.run_whole, self._packed), None, capture.TIME_TO_TRACE
            )
            if report.ending != "finished" or report.last("differs"):
                raise advice.fails_only_whole(_failure_of(report), report.last("differs"))

    def _could_kill_this_process(self) -> bool:
        fatal = ("crash", "hang")
        return (
            set(self._runner.check.kinds) <= set(fatal)
            or any(failure.kind in fatal for failure in self._seen)
            or bool(self._stopped and self._stopped.ending != "error")
        )

    def _no_failure(self) -> GraphminError:
        if self._stopped and (failure := _failure_of(self._stopped)):
            return advice.no_graph(failure, self._stopped.last("line", ""))
        if self._artefact:
            return advice.cannot_rebuild(self._artefact)
        if self._obstacle:
            return advice.needs_a_worker(self._obstacle)
        return advice.nothing_fails(self._settings, self._runner.check, self._seen, self._has_graph)

    def _source(self) -> Call | capture.PackedCall:
        assert self._call
        return self._packed if self._packed and self._runner.pool.isolated else self._call

    def _warm_up(self) -> None:
        if self._settings.backend not in (None, "torchscript"):
            self._runner.pool.warm_up(inductor=self._settings.backend == "inductor")


def first_failure(openings: list[Opening], announce: Callable[[str], None]) -> Found:
    for opening in openings[:-1]:
        with contextlib.suppress(NothingFails):
            return opening.find(announce, may_be_patched=False)
    return openings[-1].find(announce, may_be_patched=True)


def _failure_of(report: Report) -> Failure | None:
    return deaths.describe(report) if report.ending in ("died", "timeout") else report.last("error")
