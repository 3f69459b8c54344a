"""Counts what one process compared, in memory that does not grow with the number of calls."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_MOST_ERRORS = 200
_MOST_REASONS = 16


@dataclass
class Coverage:
    calls: int = 0
    uncompiled_calls: int = 0
    forward_runs: int = 0
    backward_runs: int = 0
    unchecked_calls: int = 0
    graphs: int = 0
    exports: int = 0
    device: str = "cpu"  # the first accelerator that a graph ran on
    errors: list[float | None] = field(default_factory=list)  # see `Watched`
    calls_per_error: int = 1
    unchecked: dict[str, int] = field(default_factory=dict)  # how often, by reason
    # The largest difference that was rounding: relative, absolute, and the typical value there.
    rounding: dict[str, list[float]] = field(default_factory=dict)
    flips: dict[str, list[int]] = field(default_factory=dict)  # how many differed, and of how many
    repeats: dict[str, int] = field(default_factory=dict)  # of each finding, by its key
    has_recompiled: bool = False  # code from before the watching began was compiled again
    uses_inductor: bool = False
    has_overflowed: bool = False  # in float16 gradients, as a scaler expects
    tracked_gradients: bool = False
    nan_arrival: str = ""  # where a NaN first came in from code that is not compiled
    unsupported: str = ""  # why this torch cannot be watched

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """These change with every call, so a heartbeat holds them too."""
        return self.calls, self.uncompiled_calls, self.forward_runs, self.backward_runs

    def count_call(self) -> int:
        self.calls += 1
        if self.calls > len(self.errors) * self.calls_per_error:
            if len(self.errors) == _MOST_ERRORS:
                self.errors = grouped(self.errors, 2)
                self.calls_per_error *= 2
            self.errors.append(None)
        return self.calls

    def count_error(self, call: int, error: float) -> None:
        slot = (call - 1) // self.calls_per_error
        self.errors[slot] = max(self.errors[slot] or 0.0, float(f"{min(error, 1):.2g}"))

    def count_unchecked(self, reason: str) -> None:
        if reason not in self.unchecked and len(self.unchecked) >= _MOST_REASONS:
            reason = "graphs that could not be checked for other reasons"
        self.unchecked[reason] = self.unchecked.get(reason, 0) + 1

    def count_flips(self, what: str, flips: int, among: int) -> None:
        before = self.flips.get(what, [0, 0])
        self.flips[what] = [before[0] + flips, before[1] + among]


def grouped(errors: list[float | None], size: int) -> list[float | None]:
    return [largest(errors[start : start + size]) for start in range(0, len(errors), size)]


def largest(errors: Iterable[float | None]) -> float | None:
    return max((error for error in errors if error is not None), default=None)
