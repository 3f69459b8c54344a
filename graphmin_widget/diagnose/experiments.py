"""Runs variations of a failing case, and collects the outcomes in an `Explanation`."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.source import function_source
from graphmin_widget.case.values import TensorValue
from graphmin_widget.checks import python_failures
from graphmin_widget.checks.rate import Rate
from graphmin_widget.diagnose import options, variations, workarounds
from graphmin_widget.diagnose.culprit import Blame, CulpritSearch
from graphmin_widget.diagnose.listings import listings_of
from graphmin_widget.diagnose.options import Option
from graphmin_widget.diagnose.variations import Variation
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.explanation import (
    Experiment,
    Explanation,
    NearestPassing,
    Topic,
    Workaround,
)
from graphmin_widget.jobs.query import Query
from graphmin_widget.reduce import flakiness, gate
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.strategies.inputs import tensor_inputs
from graphmin_widget.targets import target_of

_MOST_SECONDS = 180
# Doing without a backward pass, or without other sizes, is no workaround.
_NEEDED = {("backward", "backward"), ("example_scale", "example_scale")}


class Experiments:
    def __init__(
        self, point: Checkpoint, oracle: Oracle, rate: Rate, announce: Callable[[str], None]
    ) -> None:
        self._point, self._oracle, self._rate, self._announce = point, oracle, rate, announce
        self._target = target_of(point.case.settings, oracle.check)
        self._deadline, self._untested = time.monotonic() + _MOST_SECONDS, 0
        self._findings: list[Experiment] = []
        self._passing: list[tuple[Variation, Case]] = []

    def explanation(self, call: UserCall | None) -> Explanation:
        """Runs every experiment. Workarounds are tried on the user's `call`, if it is given."""
        self._check_the_unchanged_case()
        case, has_stages = self._point.case, bool(self._target.name)
        stage, fallback = self._first_failing_stage() if has_stages else (None, [])
        if not case.graph.has_values:  # it has no tensors, options or compiler steps of its own
            workaround = self._workaround([], fallback, None)
            reason = python_failures.reason_of(self._point.failure)
            return Explanation(stage, tuple(self._findings), None, workaround, reason=reason)
        blame = self._blame(stage)
        self._try("other graphs", list(variations.of_graph(case)))
        self._try("other inputs", list(variations.of_inputs(case, self._point.failure.kind)))
        helpful = self._try_options(list(options.of_the_user(case.settings))) if has_stages else []
        workaround = None
        if blame and blame.step and blame.report_without:
            narrowest = options.without_step(blame.step)
            if any(option.patch for option in narrowest):  # a short fix is easier to accept
                is_pattern = blame.step.kind == "pattern"
                switches = options.of_the_compiler(self._target) if is_pattern else []
                off = [option for option in switches if "pattern" in option.change]
                workaround = self._workaround([*helpful, *self._try_options(off)], [], call)
                workaround = workaround or workarounds.with_a_method_uncompiled(
                    self._point, call, self._oracle
                )
            workaround = workaround or self._workaround(narrowest, [], call)
        if has_stages and not workaround:
            workaround = (
                self._workaround([*helpful, *self._helpful_switches()], [], call)
                or workarounds.with_a_method_uncompiled(self._point, call, self._oracle)
                or self._workaround([], fallback, call)
            )
        return Explanation(
            stage,
            tuple(self._findings),
            self._nearest(),
            workaround,
            self._untested,
            blame.culprit if blame else None,
            listings_of(blame, self._point) if blame else (),
            steps_were_tried=blame is not None and self._target.uses_dynamo,
        )

    def _check_the_unchanged_case(self) -> None:
        """Or else every change would seem to matter, if the failure reads differently here."""
        self._announce("Explaining: running the unchanged graph")
        point = self._point
        query = replace(self._oracle.query(point.case, point.failure), in_full=True)
        outcome = flakiness.insisting(self._oracle, query, self._rate)
        if (verdict := query.verdict(outcome)) == "same":
            return
        found = outcome.failure
        if not (verdict == "other" and found and found.headline == point.failure.headline):
            how = f"fails with {found.title}" if found else "passes"
            raise GraphminError(
                f"The unchanged {point.case.graph.noun} now {how}, so there is nothing to explain. "
                "Check that the backend, the device and torch are those of the run."
            )
        self._point = replace(point, failure=found)

    def _blame(self, stage: str | None) -> Blame | None:
        search = CulpritSearch(self._point, self._oracle, self._rate, self._announce)
        if not self._target.uses_dynamo:  # an exporter only shows its output
            return search.blame(()) if self._target.exports else None
        earlier = next((s for s in self._target.earlier_stages() if s.name == stage), None)
        # Inductor's steps can hide a fault that is there without them, but cannot be its cause.
        return search.blame(earlier.step_kinds) if earlier else search.blame()

    def _workaround(
        self, tried: list[Option], backends: list[Option], call: UserCall | None
    ) -> Workaround | None:
        self._announce("Trying workarounds on the whole model")
        tried = [option for option in tried if _NEEDED.isdisjoint(option.dropped)]
        if self._target.exports:
            tried = [replace(option, verb="Export") for option in tried]
            backends = [replace(option, verb="Export") for option in backends]
        original = self._point.first_with_this_failure()
        return workarounds.first_that_works(
            tried, backends, original, call, self._oracle, self._rate
        )

    def _first_failing_stage(self) -> tuple[str, list[Option]]:
        """Returns the stage's name, and the earlier backends that pass, latest first."""
        stages = {stage: options.of_stage(stage) for stage in self._target.earlier_stages()}
        tried = [self._variation(replace(o, change=s.name), "stage") for s, o in stages.items()]
        passed = self._try("earlier stages", tried)
        self._findings.append(Experiment("stage", self._target.name, "same"))
        partial = {stage.name for stage in stages if stage.is_partial}
        failing = (
            f.change
            for f in self._findings
            if f.verdict == "same" or (f.verdict == "other" and f.change not in partial)
        )
        usable = [o for stage, o in stages.items() if stage.name in passed and stage.is_usable]
        return next(failing), usable[::-1]

    def _helpful_switches(self) -> list[Option]:
        if not (switches := options.of_the_compiler(self._target)):
            return []
        if len(switches) == 1:
            return self._try_options(switches)
        # If it still fails with all of them off, trying each would be a waste.
        self._try_options([options.together(switches)])
        return [] if self._findings[-1].verdict == "same" else self._try_options(switches)

    def _try_options(self, tried: list[Option]) -> list[Option]:
        passed = self._try("other options", [self._variation(o, "options") for o in tried])
        return [option for option in tried if option.change in passed]

    def _variation(self, option: Option, topic: Topic) -> Variation:
        settings = option.applied_to(self._point.case.settings)
        return Variation(topic, option.change, Edit(settings=settings))

    def _try(self, what: str, tried: Sequence[Variation]) -> list[str]:
        """Runs each variation and records its verdict. Returns the changes that made it pass."""
        queries = [(variation, query) for variation in tried if (query := self._query(variation))]
        passed = []
        answers = flakiness.answers(self._oracle, [query for _, query in queries], self._rate)
        with contextlib.closing(answers):
            for number, (variation, query) in enumerate(queries):
                if time.monotonic() > self._deadline and variation.topic != "stage":
                    self._untested += len(queries) - number
                    break
                self._announce(f"Explaining: {what}, {number + 1} of {len(queries)}")
                outcome = next(answers)
                verdict = query.verdict(outcome)
                if variation.topic and verdict != "invalid":
                    self._findings.append(Experiment(variation.topic, variation.change, verdict))
                if verdict == "passes":
                    passed.append(variation.change)
                    self._passing.append((variation, outcome.case))
        return passed

    def _query(self, variation: Variation) -> Query | None:
        case = self._point.case
        if not (changed := gate.candidate_of(variation.edit, case)):
            return None
        return replace(self._oracle.query(changed, self._point.failure, case), in_full=True)

    def _nearest(self) -> NearestPassing | None:
        """Picks the most telling variation that passes, preferably a graph with one call fewer."""

        def distance(pair: tuple[Variation, Case]) -> tuple[bool, bool]:
            variation, case = pair
            return not case.graph.calls, variation.topic is not None

        near = [pair for pair in self._passing if pair[0].topic != "stage"]
        if not near:
            return None
        variation, case = min(near, key=distance)
        change = variation.change
        change = f"{variation.topic.title()}: {change}." if variation.topic else change
        note = f"# {variation.change}\n" if variation.topic == "values" else ""
        return NearestPassing(change, _listing(self._point.case), note + _listing(case))


def _listing(case: Case) -> str:
    lines = [f"# {name}: {_described(value)}" for name, value in tensor_inputs(case).items()]
    lines += [f"# {setting}" for setting in options.listed(case.settings).values()]
    return "\n".join([*lines, function_source(case.graph).text.rstrip()])


def _described(value: TensorValue) -> str:
    spec = value.spec
    return str(spec) if spec.is_contiguous else f"{spec}, strides {spec.stride}"
