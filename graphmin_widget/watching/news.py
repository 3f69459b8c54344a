"""What to tell the user about a program while it runs, and just after."""

import textwrap
import time

from graphmin_widget.history.watched import ABOUT_SPEED, counted
from graphmin_widget.record.events import Ended
from graphmin_widget.record.record import Record

_FIRST_REPORT, _LONGEST_SILENCE = 5.0, 60.0  # seconds


def news(record: Record) -> str:
    """A line on the first failure, or "" if there is none."""
    ended = record.last(Ended)
    for entry in record.entries():
        if entry.finding.kind not in ABOUT_SPEED:
            title = textwrap.shorten(entry.finding.title, 200)
            stopped = " Stopped there." if ended and ended.was_stopped else ""
            return f"Found in {entry.finding.moment}: {title}.{stopped}"
    return ""


class Announcer:
    def __init__(self, record: Record) -> None:
        self._record, self._silence, self._last = record, _FIRST_REPORT, time.monotonic()

    def progress(self) -> str:
        """A line now and then, and more seldom as time goes by. Otherwise ""."""
        if time.monotonic() - self._last < self._silence:
            return ""
        if (calls := self._record.watched().calls) < 1:
            return ""
        self._silence, self._last = min(2 * self._silence, _LONGEST_SILENCE), time.monotonic()
        so_far = news(self._record) or "Nothing is wrong so far."
        return f"Watched {counted(calls, 'compiled call')}. {so_far}"
