"""Runs the variations of a checkpoint, and draws the conclusions."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from graphmin_widget.capture.call import Call
from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit, Malformed
from graphmin_widget.case.source import function_source
from graphmin_widget.case.values import TensorValue
from graphmin_widget.checks.failure import Verdict
from graphmin_widget.checks.rate import Rate
from graphmin_widget.diagnose import options, variations, workarounds
from graphmin_widget.diagnose.options import Option
from graphmin_widget.diagnose.variations import Variation
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.explanation import Explanation, Finding, NearestPassing, Topic
from graphmin_widget.jobs.query import Outcome, Query
from graphmin_widget.reduce import flakiness
from graphmin_widget.strategies.inputs import tensor_inputs
from graphmin_widget.workers.executor import Runner

_MOST_SECONDS = 180
_USUAL = ("eager", "aot_eager")  # the backends that are worth recommending


class Experiments:
    def __init__(
        self, point: Checkpoint, runner: Runner, rate: Rate, announce: Callable[[str], None]
    ) -> None:
        self._point, self._runner, self._rate, self._announce = point, runner, rate, announce
        self._deadline, self._untested = time.monotonic() + _MOST_SECONDS, 0
        self._findings: list[Finding] = []
        self._passing: list[tuple[Variation, Case]] = []

    def explanation(self, call: Call | None) -> Explanation:
        """`call` is the user's own, if the run still has it."""
        case, compiles = self._point.case, not self._runner.check.predicate
        stage, fallback = self._first_failing_stage() if compiles else (None, [])
        self._try("other graphs", list(variations.of_graph(case)))
        self._try("other inputs", list(variations.of_inputs(case)))
        helpful = self._helpful_options() if compiles else []
        self._announce("Trying workarounds on the whole model")
        original = self._point.first_with_this_failure()
        workaround = workarounds.first_that_works(
            helpful, fallback, original, call, self._runner, self._rate
        )
        findings = tuple(self._findings)
        return Explanation(stage, findings, self._nearest(), workaround, self._untested)

    def _first_failing_stage(self) -> tuple[str, list[Option]]:
        """With the compiled stages that pass before it, the last first."""
        settings = self._point.case.settings
        stages = options.earlier_stages(settings)
        tried = [self._variation(replace(o, change=name), "stage") for name, o in stages.items()]
        passed = self._try("earlier stages", tried)
        last = options.stage_name(settings)
        self._findings.append(Finding("stage", last, "same"))
        failing = (f.change for f in self._findings if f.verdict != "passes")
        usable = [
            o for name, o in stages.items() if name in passed and o.flags["backend"] in _USUAL
        ]
        return next(failing), usable[::-1]

    def _helpful_options(self) -> list[Option]:
        settings = self._point.case.settings
        tried, switches = list(options.of_the_user(settings)), options.of_inductor(settings)
        passed = self._try_options(tried)
        if switches:
            # If it still fails with all of them off, trying each would be a waste.
            self._try_options([options.together(switches)])
            if self._findings[-1].verdict != "same":
                passed += self._try_options(switches)
        # Not training is no way to train.
        return [option for option in passed if ("backward", "backward") not in option.dropped]

    def _try_options(self, tried: list[Option]) -> list[Option]:
        passed = self._try("other options", [self._variation(o, "options") for o in tried])
        return [option for option in tried if option.change in passed]

    def _variation(self, option: Option, topic: Topic) -> Variation:
        return Variation(
            topic, option.change, Edit(settings=option.applied_to(self._point.case.settings))
        )

    def _try(self, what: str, tried: Sequence[Variation]) -> list[str]:
        """Records what happens with each, and gives the changes that pass."""
        queries = [(variation, query) for variation in tried if (query := self._query(variation))]
        passed = []
        answers = flakiness.answers(self._runner, [query for _, query in queries], self._rate)
        with contextlib.closing(answers):
            for number, (variation, _) in enumerate(queries):
                if time.monotonic() > self._deadline and variation.topic != "stage":
                    self._untested += len(queries) - number
                    break
                self._announce(f"Explaining: {what}, {number + 1} of {len(queries)}")
                outcome = next(answers)
                verdict = self._verdict(variation, outcome)
                if variation.topic and verdict != "invalid":
                    self._findings.append(Finding(variation.topic, variation.change, verdict))
                if verdict == "passes":
                    passed.append(variation.change)
                    self._passing.append((variation, outcome.case))
        return passed

    def _query(self, variation: Variation) -> Query | None:
        case = self._point.case
        try:
            changed = variation.edit.apply(case)
        except Malformed:
            return None
        if not all(case.graph[name].facts.runs for name in changed.pending):
            return None
        return replace(self._runner.query(changed, self._point.failure, case), in_full=True)

    def _verdict(self, variation: Variation, outcome: Outcome) -> Verdict:
        found, chased = outcome.failure, self._point.failure
        if outcome.broken:
            return "invalid"
        if found and found.is_same_as(chased):
            return "same"
        if found and found.stage == "eager" and found.kind == "exception":
            return "invalid"
        return "other" if found else "passes"

    def _nearest(self) -> NearestPassing | None:
        """A graph with one call fewer says the most, unless that leaves no call at all."""

        def distance(pair: tuple[Variation, Case]) -> tuple[bool, bool]:
            variation, case = pair
            return not case.graph.calls, variation.topic is not None

        near = [pair for pair in self._passing if pair[0].topic != "stage"]
        if not near:
            return None
        variation, case = min(near, key=distance)
        change = variation.change
        change = f"{variation.topic.title()}: {change}." if variation.topic else change
        note = f"# {variation.change}\n" * (variation.topic == "values")
        return NearestPassing(change, _listing(self._point.case), note + _listing(case))


def _listing(case: Case) -> str:
    lines = [f"# {name}: {_described(value)}" for name, value in tensor_inputs(case).items()]
    lines += [f"# {setting}" for setting in options.listed(case.settings).values()]
    return "\n".join([*lines, function_source(case.graph).text.rstrip()])


def _described(value: TensorValue) -> str:
    spec = value.spec
    return f"{spec}" + f", strides {spec.stride}" * (not spec.is_contiguous)
