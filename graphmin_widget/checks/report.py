"""The messages that a job sends its caller. They are sent as it runs, so they survive a crash.

A message is a frozen dataclass, defined beside the job that sends it. The ones here are also read
by the workers themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from graphmin_widget.checks.failure import Failure, Period

Emit = Callable[[object], None]
Job = Callable[[Emit], None]
Message = TypeVar("Message")


@dataclass(frozen=True)
class Entered:
    """The candidate reached this period. The last such message tells when a crash happened."""

    period: Period


@dataclass(frozen=True)
class Judged:
    """The candidate ran to its end."""

    failure: Failure | None


@dataclass(frozen=True)
class Disqualified:
    """The candidate shows the symptom, but for a reason that does not count."""

    why: str


@dataclass(frozen=True)
class JobRaised:
    """An exception escaped from the job itself."""

    failure: Failure
    exception: BaseException | None = None  # only if the job ran in this process


@dataclass(frozen=True)
class Report:
    messages: list[object]
    ending: Literal["finished", "error", "died", "timeout"]  # "error" comes with a `JobRaised`
    seconds: float
    status: int = 0  # the exit status if it died: minus the signal's number, if by a signal
    output: str = ""
    stack: str = ""  # the Python stack when it died or timed out

    def all(self, kind: type[Message]) -> list[Message]:
        return [message for message in self.messages if isinstance(message, kind)]

    def last(self, kind: type[Message]) -> Message | None:
        return next((m for m in reversed(self.messages) if isinstance(m, kind)), None)

    @property
    def error(self) -> Failure | None:
        """What the job itself raised."""
        raised = self.last(JobRaised)
        return raised.failure if raised else None

    @property
    def failure(self) -> Failure | None:
        """What the job raised, or else the candidate's failure."""
        judged = self.last(Judged)
        return self.error or (judged.failure if judged else None)
