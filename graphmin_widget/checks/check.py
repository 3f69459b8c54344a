"""`Check` says which failures to look for, and judges whether a candidate has the same one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphmin_widget import arguments, names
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

    @staticmethod
    def of(check: "str | Check | Predicate") -> "Check":
        if isinstance(check, Check):
            return check
        if any(check is make for make in _BY_NAME.values()):
            return check()  # type: ignore[operator, call-arg]
        if callable(check):
            return Check(
                ("custom",), predicate=arguments.function("check", check, ("gm", "inputs"))
            )
        if not (isinstance(check, str) and check in ("auto", *_BY_NAME)):
            known = ", ".join(map(repr, ("auto", *_BY_NAME)))
            raise ValueError(
                f"Unknown check {check!r}. Use {known}, or a function (gm, inputs) -> bool."
            )
        return Check() if check == "auto" else _BY_NAME[check]()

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


def exception(match: str | None = None) -> Check:
    """Looks for an exception: `check=exception("out of bounds")`.

    `match` is a regular expression that is searched for in the message and the traceback.
    """
    return Check(("exception",), arguments.pattern("match", match))


def missing_error(match: str | None = None) -> Check:
    """Looks for compiled code that goes on where eager mode raises: `check=missing_error()`."""
    return Check(("missing_error",), arguments.pattern("match", match))


def mismatch(
    rtol: float | None = None, atol: float | None = None, match: str | None = None
) -> Check:
    """Looks for a result that differs from eager mode's: `check=mismatch(rtol=1e-3)`.

    If you give a tolerance, any larger difference counts. Otherwise the graph is also run in
    float64 to tell bugs from rounding. `match` is searched for in the description of the mismatch.
    """
    rtol, atol = arguments.tolerance("rtol", rtol), arguments.tolerance("atol", atol)
    return Check(("mismatch",), arguments.pattern("match", match), rtol, atol)


def nan() -> Check:
    """Looks for NaN or infinity in the results when all inputs are finite: `check=nan()`."""
    return Check(("nan",))


def crash(match: str | None = None) -> Check:
    """Looks for a crash of the process: `check=crash("SIGSEGV")`.

    `match` is searched for in the signal's name, the last lines of output and the Python stack.
    """
    return Check(("crash",), arguments.pattern("match", match))


def hang() -> Check:
    """Looks for a run that takes longer than `timeout`: `check=hang(), timeout=30`."""
    return Check(("hang",))


def warning(match: str | None = None) -> Check:
    """Looks for a Python warning or a line on stderr: `check=warning("deprecated")`.

    `match` is a regular expression that is searched for in its text.
    """
    return Check(("warning",), arguments.pattern("match", match))


def graph_break(match: str | None = None) -> Check:
    """Looks for the first graph break, and shrinks the Python to the lines that cause it."""
    return Check(("graph_break",), arguments.pattern("match", match))


def recompile(match: str | None = None) -> Check:
    """Looks for the first recompile: `gw.minimize(model, calls=[...], check=recompile())`."""
    return Check(("recompile",), arguments.pattern("match", match))


_BY_NAME: dict[str, Callable[[], Check]] = {name: globals()[name] for name in names.CHECKS}
