"""`Check` says which failures to look for, and judges whether a candidate has the same one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphmin_widget.checks import device_faults
from graphmin_widget.checks.failure import UNWRITABLE, Failure, Kind, Verdict, writable

Predicate = Callable[[Any, list[Any]], Any]
_AUTOMATIC: tuple[Kind, ...] = ("crash", "hang", "exception", "missing_error", "mismatch")


@dataclass(frozen=True)
class Check:
    kinds: tuple[Kind, ...] = _AUTOMATIC
    match: str | None = None
    rtol: float | None = None
    atol: float | None = None
    predicate: Predicate | None = None
    allows_masks: bool = False  # a NaN counts even if some inputs hold -inf
    same_draws: bool = False  # the compiler is made to draw the random numbers of eager mode

    def __post_init__(self) -> None:
        try:
            re.compile(self.match or "")
        except re.error as error:
            hint = "Use re.escape to match it literally."
            raise ValueError(
                f"match={self.match!r} is not a regular expression: {error}. {hint}"
            ) from None

    @property
    def is_fatal(self) -> bool:
        """True if it only looks for failures that end, block or spoil the process."""
        return set(self.kinds) <= {"crash", "hang"} or self == DEVICE_FAULT

    @property
    def is_about_python(self) -> bool:
        """True if no graph can show what it looks for."""
        return self.kinds in (("graph_break",), ("recompile",))

    def wants(self, failure: Failure) -> bool:
        # Unprintable characters are escaped in the failure's text, so escape them here too.
        match = UNWRITABLE.sub(lambda found: re.escape(writable(found[0])), self.match or "")
        return failure.kind in self.kinds and bool(re.search(match, failure.text))

    def verdict(self, found: Failure, chased: Failure) -> Verdict:
        if found.is_same_as(chased) and self.wants(found) and _in_eager(found) == _in_eager(chased):
            return "same"
        # The graph ran without a compiler before the edit, so the edit broke it.
        return "invalid" if _in_eager(found) and not _in_eager(chased) else "other"


DEVICE_FAULT = Check(("exception",), device_faults.KERNEL_FAULT.pattern)


def _in_eager(failure: Failure) -> bool:
    return failure.during == "eager"
