"""A job reports as it goes, so that what it had found survives a crash."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Emit = Callable[[str, Any], None]
Job = Callable[[Emit], None]


@dataclass(frozen=True)
class Report:
    events: list[tuple[str, Any]]
    # "error" is an exception that escaped the job; its traceback is the last "error" event.
    ending: Literal["finished", "error", "died", "timeout"]
    seconds: float
    status: int = 0  # the exit status if it died: minus the signal's number, if by a signal
    output: str = ""
    stack: str = ""  # the Python stack when it died or timed out

    def all(self, key: str) -> list[Any]:
        return [value for name, value in self.events if name == key]

    def last(self, key: str, default: Any = None) -> Any:
        return next((value for name, value in reversed(self.events) if name == key), default)
