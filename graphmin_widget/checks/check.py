"""Which failures are looked for, and the verdict on what a candidate did."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphmin_widget import arguments
from graphmin_widget.checks.failure import UNWRITABLE, Failure, Kind, Verdict, writable

Predicate = Callable[[Any, list[Any]], Any]
_AUTOMATIC: tuple[Kind, ...] = ("crash", "hang", "exception", "mismatch")


@dataclass(frozen=True)
class Check:
    kinds: tuple[Kind, ...] = _AUTOMATIC
    match: str | None = None
    rtol: float | None = None
    atol: float | None = None
    predicate: Predicate | None = None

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
            names = ", ".join(map(repr, ("auto", *_BY_NAME)))
            raise ValueError(
                f"Unknown check {check!r}. Use {names}, or a function (gm, inputs) -> bool."
            )
        return Check() if check == "auto" else _BY_NAME[check]()

    @property
    def is_fatal(self) -> bool:
        """True if every failure that it looks for takes the process down with it."""
        return set(self.kinds) <= {"crash", "hang"}

    def wants(self, failure: Failure) -> bool:
        # The text has escapes where the message had such characters.
        match = UNWRITABLE.sub(lambda found: re.escape(writable(found[0])), self.match or "")
        return failure.kind in self.kinds and bool(re.search(match, failure.text))

    def verdict(self, found: Failure, chased: Failure) -> Verdict:
        if found.is_same_as(chased) and self.wants(found) and _in_eager(found) == _in_eager(chased):
            return "same"
        # The graph ran without a compiler before the edit, so the edit broke it.
        return "invalid" if _in_eager(found) and not _in_eager(chased) else "other"


def _in_eager(failure: Failure) -> bool:
    return failure.during == "eager"


def exception(match: str | None = None) -> Check:
    """An exception, whose text matches the regular expression `match`."""
    return Check(("exception",), arguments.pattern("match", match))


def mismatch(
    rtol: float | None = None, atol: float | None = None, match: str | None = None
) -> Check:
    """A result that differs from eager mode's.

    Given tolerances decide alone. Without them, a float64 run tells bugs from rounding.
    """
    rtol, atol = arguments.tolerance("rtol", rtol), arguments.tolerance("atol", atol)
    return Check(("mismatch",), arguments.pattern("match", match), rtol, atol)


def nan() -> Check:
    """NaN or infinity comes out though none went in."""
    return Check(("nan",))


def crash(match: str | None = None) -> Check:
    """The process dies. `match` is searched in the signal's name and the Python stack."""
    return Check(("crash",), arguments.pattern("match", match))


def hang() -> Check:
    """A run takes longer than `timeout`."""
    return Check(("hang",))


def warning(match: str | None = None) -> Check:
    """A Python warning, or a line written to stderr, that matches `match`."""
    return Check(("warning",), arguments.pattern("match", match))


_BY_NAME: dict[str, Callable[[], Check]] = {
    make.__name__: make for make in (exception, mismatch, nan, crash, hang, warning)
}
