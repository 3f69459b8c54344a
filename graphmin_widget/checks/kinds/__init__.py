"""The kinds of failure. To add one, write a file here, and add its name to `names.py`."""

import importlib
from collections.abc import Callable

from graphmin_widget import arguments, names
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.checks.kinds.kind import FailureKind

KINDS: dict[str, FailureKind] = {
    name: importlib.import_module(f"{__name__}.{name}").KIND for name in names.CHECKS
}
CHECKS: dict[str, Callable[..., Check]] = {name: kind.check for name, kind in KINDS.items()}
KINDS["custom"] = FailureKind()


def check_of(check: str | Check | Predicate) -> Check:
    """Converts the value of the `check` keyword."""
    if isinstance(check, Check):
        return check
    if any(check is make for make in CHECKS.values()):
        return check()  # type: ignore[operator, call-arg]
    if callable(check):
        return Check(("custom",), predicate=arguments.function("check", check, ("gm", "inputs")))
    if not (isinstance(check, str) and check in ("auto", *CHECKS)):
        known = ", ".join(map(repr, ("auto", *CHECKS)))
        raise ValueError(
            f"Unknown check {check!r}. Use {known}, or a function (gm, inputs) -> bool."
        )
    return Check() if check == "auto" else CHECKS[check]()
