"""What a recorder is asked to do."""

from dataclasses import dataclass, field

from graphmin_widget.checks.check import Check


@dataclass(frozen=True)
class WatchOptions:
    check: Check = field(default_factory=Check)
    stops: bool = False  # at the first failure
    calls_after_nan: int = 0  # how long to wait for a compiler's fault after the user's own NaN
    before_call: int = 0  # stop there, and check nothing
    keeps_calls: bool = False  # save each function's last call, to run it with other settings


class Stop(SystemExit):
    """Ends a watched program quietly. `finally` blocks run, and `except Exception` does not."""


class Unwatchable(Exception):
    """A graph cannot be compared with eager mode. The message completes "graphs that ..."."""
