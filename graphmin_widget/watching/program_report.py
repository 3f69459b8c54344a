"""Everything that is kept from a watched block."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from graphmin_widget.capturing.call import Call
from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.watched import Moment, Watched
from graphmin_widget.watching.sighting import Sighting


@dataclass(frozen=True)
class LastCall:
    """The last call of one compiled function."""

    moment: Moment
    call: Call
    is_covered: bool  # every graph of the function was checked as it ran


@dataclass(frozen=True)
class UserScript:
    """A script that may be run again."""

    path: Path
    arguments: tuple[str, ...]
    say: Callable[[str], None]


@dataclass(frozen=True)
class ProgramReport:
    watched: Watched
    check: Check  # what the watcher was told to look for
    sightings: tuple[Sighting, ...]  # the likeliest cause first
    random_samples: tuple[tuple[Moment, Case], ...]
    last_calls: tuple[LastCall, ...]  # the latest first
    error: Failure | None  # the exception that ended the block
    error_is_compiled: bool  # it came out of a compiled call or its backward pass
    nan_arrival: str  # where a NaN first came in from code that is not compiled
    was_stopped: bool
    has_recompiled: bool  # code from before the block was compiled again
    script: UserScript | None = None

    def news(self) -> str:
        """A line on what went wrong, or "" if nothing did."""
        if self.error and self.error_is_compiled:
            return f"Caught {textwrap.shorten(self.error.message, 200)}"
        for sighting in self.sightings:
            if not sighting.is_doubtful:
                return f"{sighting}." + (" Stopped there." if self.was_stopped else "")
        return ""
