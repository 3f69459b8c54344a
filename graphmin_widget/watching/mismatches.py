"""Decides whether a run's difference from eager mode is a bug or rounding.

Every run gets the cheap test. One that fails it is tested with nudged inputs, and then in float64.
If either shows rounding, the cheap test's limits are raised, so that the slow tests stay rare.
"""

from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Ref
from graphmin_widget.case.structure import leaves
from graphmin_widget.checks import comparison
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.jobs import survey
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.watching import gaps, nudging
from graphmin_widget.watching.gaps import Gap, Measure
from graphmin_widget.watching.replica import Key, Results
from graphmin_widget.watching.sighting import Run

_TIMES_THE_NOISE = 2
_HEADROOM = 3


class Judge:
    """Judges the runs of one graph."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._limits: dict[Key, Gap] = {}

    def mismatch(
        self, run: Run, expected: Results, actual: Results, measures: dict[Key, Measure]
    ) -> Failure | None:
        if self._check.rtol is not None or self._check.atol is not None:
            check = self._check
            differs = any(
                comparison.plain_difference(actual[key], expected.get(key), check.rtol, check.atol)
                for key, measure in measures.items()
                if any(measure.gap)
            )
            return self._in_float64(run, expected, actual, list(measures)) if differs else None
        suspects = [key for key, m in measures.items() if m.gap.exceeds(self._limit(key, m))]
        if not suspects:
            return None
        noise = nudging.noise(run.replica, run.seeds, {key: expected.get(key) for key in measures})
        if any(self._is_beyond(measures[key], noise[key]) for key in suspects):
            wrong = [key for key, m in measures.items() if self._is_beyond(m, noise[key])]
            if failure := self._in_float64(run, expected, actual, wrong):
                return failure
        for key, measure in measures.items():
            seen = measure.gap.times(_HEADROOM)
            self._limits[key] = gaps.widest(self._limit(key, measure), seen, noise[key])
        return None

    def _limit(self, key: Key, measure: Measure) -> Gap:
        return self._limits.get(key) or Gap(measure.tolerance, measure.tolerance)

    @staticmethod
    def _is_beyond(measure: Measure, noise: Gap) -> bool:
        least = Gap(measure.tolerance, measure.tolerance)
        return measure.gap.exceeds(gaps.widest(least, noise.times(_TIMES_THE_NOISE)))

    def _in_float64(
        self, run: Run, expected: Results, actual: Results, suspects: list[Key]
    ) -> Failure | None:
        case = surveyed(run.cases[-1])
        names = names_in(run, case, list(actual))
        want: Observation = {}
        got: Observation = {}
        for key, name in names.items():
            pair = [expected.get(key), actual[key]]
            if key[0] == "gradient":
                zeros = torch.zeros_like(run.replica.before[key[1]])
                pair = [zeros if gradient is None else gradient for gradient in pair]
            # The other results stay in, since they set the scale of the gradients.
            want[key[0], name], got[key[0], name] = [pair[0]], [pair[key in suspects]]
        with global_state.applied(case.settings):
            return next(iter(comparison.find(case, want, got, self._check)), None)


def surveyed(case: Case) -> Case:
    found: list[Any] = []
    survey.survey(case, (), False, found.append)
    return replace(case, graph=case.graph.with_facts({each.name: each.facts for each in found}))


def names_in(run: Run, case: Case, keys: list[Key]) -> dict[Key, str]:
    """The node of `case` that each result belongs to. Constant outputs have none."""
    outputs, inputs = leaves(case.graph.returns), run.replica.graph.input_names
    names = {}
    for place, index in keys:
        node = outputs[index] if place == "output" else Ref(inputs[index])
        if isinstance(node, Ref) and node.name in case.graph:
            names[place, index] = node.name
    return names
