"""A run that does not end in time. All hangs are the same, and `crash.describe` words them."""

from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    ScriptParts,
)

# A new process imports and warms up the compiler, which a worker had already done.
_TIME_TO_START = 15


def hang() -> Check:
    """Looks for a run that takes longer than `timeout`: `check=hang(), timeout=30`."""
    return Check(("hang",))


def _ending(script: ScriptParts) -> list[str]:
    script.printer.imports.add("faulthandler")
    seconds = round(script.timeout + _TIME_TO_START)
    watchdog = f"faulthandler.dump_traceback_later({seconds}, exit=True)  # it hangs"
    return [watchdog, *script.compiled_run()]


def _is_shown_by(failure: Failure, status: int, output: str) -> bool:
    return status != 0 and "Timeout (" in output


KIND = FailureKind(hang, ending=_ending, is_shown_by=_is_shown_by)
