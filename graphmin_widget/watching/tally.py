"""Counts what was checked, in memory that does not grow with the number of calls."""

from collections import Counter
from typing import Any

import torch

from graphmin_widget.history.watched import Moment, Watched
from graphmin_widget.watching.gaps import Measure
from graphmin_widget.watching.replica import Key, Results

_MOST_ERRORS = 200
_MOST_REASONS = 8


class Tally:
    def __init__(self) -> None:
        self.calls = self.graphs = self.forward_runs = self.backward_runs = 0
        self._errors: list[float | None] = []
        self._calls_per_error = 1
        self._unchecked: Counter[str] = Counter()
        self._largest: dict[str, tuple[float, float, float]] = {}  # relative, absolute, typical
        self._flips: dict[str, list[int]] = {}  # how many differed, and of how many

    def count_call(self) -> int:
        self.calls += 1
        if self.calls > len(self._errors) * self._calls_per_error:
            if len(self._errors) == _MOST_ERRORS:
                pairs = zip(self._errors[::2], self._errors[1::2], strict=True)
                self._errors = [_larger(*pair) for pair in pairs]
                self._calls_per_error *= 2
            self._errors.append(None)
        return self.calls

    def count_run(self, moment: Moment, measures: dict[Key, Measure]) -> None:
        if moment.in_backward:
            self.backward_runs += 1
        else:
            self.forward_runs += 1
        worst = max((1 if m.gap.odd else min(m.gap.worst, 1) for m in measures.values()), default=0)
        slot = (moment.call - 1) // self._calls_per_error
        self._errors[slot] = _larger(self._errors[slot], float(f"{worst:.2g}"))

    def count_rounding(
        self, expected: Results, actual: Results, measures: dict[Key, Measure]
    ) -> None:
        """These results were judged to be right."""
        for key, measure in measures.items():
            got, want = actual[key], expected.get(key)
            if not (isinstance(got, torch.Tensor) and isinstance(want, torch.Tensor)):
                continue
            if measure.tolerance:
                place = "gradients" if key[0] == "gradient" else "results"
                figures = measure.gap.worst, measure.largest, measure.typical
                self._largest[place] = max(self._largest.get(place, figures), figures)
            elif key[0] == "output":
                flips = round(min(measure.gap.mean, 1) * got.numel())
                self._count_flips("integer or boolean results", flips, got.numel())
            if key[0] == "output" and _may_be_half_precision_scores(got, want):
                flipped = got.argmax(-1) != want.argmax(-1)
                what = "argmax results over the last dimension"
                self._count_flips(what, int(flipped.sum()), flipped.numel())

    def count_unchecked(self, reason: str) -> None:
        if reason in self._unchecked or len(self._unchecked) < _MOST_REASONS:
            self._unchecked[reason] += 1

    def watched(self) -> Watched:
        return Watched(
            self.calls,
            self.graphs,
            self.forward_runs,
            self.backward_runs,
            tuple(self._errors),
            self._calls_per_error,
            tuple(f"{why} ({counted(n, 'time')})" for why, n in self._unchecked.items()),
            self._rounding(),
        )

    def _count_flips(self, what: str, flips: int, among: int) -> None:
        totals = self._flips.setdefault(what, [0, 0])
        totals[:] = totals[0] + flips, totals[1] + among

    def _rounding(self) -> str:
        parts = [
            f"{place} differ by {largest:.2g} where they are typically {typical:.2g}"
            for place, (_, largest, typical) in self._largest.items()
            if largest
        ]
        parts += [
            f"{n:,} of {total:,} {what} flip" for what, (n, total) in self._flips.items() if n
        ]
        return "; ".join(parts)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def _larger(a: float | None, b: float | None) -> float | None:
    return b if a is None else a if b is None else max(a, b)


def _may_be_half_precision_scores(got: Any, want: Any) -> bool:
    is_half = got.dtype in (torch.float16, torch.bfloat16)
    return is_half and got.shape == want.shape and got.dim() > 1 and got.shape[-1] > 1
