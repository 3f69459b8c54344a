"""Decides whether a run's difference from eager mode is a bug or rounding.

A run that fails the cheap test is repeated with nudged inputs, and then in float64. If that shows
rounding, the cheap test's limits are raised, so that the slow tests stay rare.
"""

import contextlib
import functools
from typing import Any

from graphmin_widget.checks import comparison
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.comparison import Mismatch
from graphmin_widget.checks.failure import Difference
from graphmin_widget.watching import perturbation, screening
from graphmin_widget.watching.replica import Key, Results
from graphmin_widget.watching.run import Run
from graphmin_widget.watching.screening import Gap, Measure, Screen, widest, within
from graphmin_widget.watching.watched_graph import are_plain

_TIMES_THE_NOISE = 2
_HEADROOM = 3
_SHARE_OF_UNMEASURED = 0.2


class Judge:
    """Judges the runs of one graph."""

    def __init__(self, check: Check) -> None:
        self._check, self._is_given = check, check.rtol is not None or check.atol is not None
        self._limits: dict[Key, Gap] = {}

    def suspects(self, measures: dict[Key, Measure]) -> list[Key]:
        if self._is_given:
            return [key for key, measure in measures.items() if any(measure.gap)]
        return [key for key, m in measures.items() if m.gap.exceeds(self._limit(key, m))]

    def mismatch(
        self, run: Run, actual: Results, measures: dict[Key, Measure]
    ) -> tuple[Key, Mismatch] | None:
        expected, graph, suspects = run.again(), run.replica.graph, self.suspects(measures)
        noise = dict.fromkeys(measures, Gap())
        samples: list[Results] = []
        for variant in () if self._is_given else perturbation.nudges(graph.dtypes):
            with contextlib.suppress(IndexError):  # a nudge may push an index out of range
                results = run.again(variant)
                screen = Screen(results, graph.tolerance)
                for key in measures:
                    screen.add(key, expected.get(key))
                for key, measure in screen.measures().items():
                    noise[key] = widest(noise[key], measure.gap)
                samples.append({key: results.get(key) for key in suspects})

        precise = functools.cache(lambda: _in_float64(run) or expected)
        floor = float(Screen(actual, graph.tolerance).floor)
        for key in sorted(suspects, key=lambda key: key[0] != "argument"):
            measure = measures[key]
            allowed = widest(within(measure.tolerance.least), noise[key].times(_TIMES_THE_NOISE))
            if not (self._is_given or measure.gap.exceeds(allowed)):
                continue

            def references(key: Key = key) -> list[Any]:
                values = (each.get(key) for each in (precise(), *samples))
                return [screening.dense(value) for value in values if value is not None]

            want, got = screening.comparable(expected.get(key), actual[key], key)
            least = floor if key[0] == "gradient" else 0
            where = Difference("output", "")
            if found := comparison.compare(
                where, got, want, self._check, measure.tolerance, references, least
            ):
                return key, found
        for key, measure in measures.items():
            self._learn(key, measure, widest(measure.gap.times(_HEADROOM), noise[key]))
        return None

    def _limit(self, key: Key, measure: Measure) -> Gap:
        return self._limits.get(key) or within(measure.tolerance.least)

    def _learn(self, key: Key, measure: Measure, seen: Gap) -> None:
        """Only ordinary rounding raises a limit. A token sent to another expert is tested anew."""
        most = measure.tolerance.unmeasured
        # Among millions of gradients, a few always pass through a kink.
        worst = 1 if key[0] == "gradient" else most
        ceiling = Gap(most * _SHARE_OF_UNMEASURED, most * _SHARE_OF_UNMEASURED, worst)
        capped = Gap(*map(min, seen, ceiling))
        self._limits[key] = widest(self._limit(key, measure), capped)


def _in_float64(run: Run) -> Results | None:
    """A subclass keeps its own dtype, and a device can be too small or lack the type."""
    if are_plain(run.replica.before):
        with contextlib.suppress(Exception):
            return run.again(perturbation.in_float64())
    return None
