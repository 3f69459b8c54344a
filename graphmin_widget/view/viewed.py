"""What a view is made from."""

from dataclasses import dataclass
from typing import Protocol

from graphmin_widget.history.attempts import Attempt, Checkpoint, OtherFailure
from graphmin_widget.session.progress import Progress


class Viewed(Protocol):
    """A `Minimizer`, or the `Session` behind it."""

    @property
    def progress(self) -> Progress: ...
    @property
    def history(self) -> list[Attempt]: ...
    @property
    def checkpoints(self) -> list[Checkpoint]: ...
    @property
    def other_failures(self) -> list[OtherFailure]: ...
    @property
    def environment(self) -> dict[str, str]: ...
    def script(self) -> str: ...


@dataclass(frozen=True)
class DriverState:
    commands: int = 0  # how many have arrived
    jobs: int = 1  # queued or under way; the first is to start the minimizer
    job: str = ""  # the command that is queued or under way
    explaining: int = 0  # requests that are queued or under way; they are not among the jobs
    explain_problem: str = ""
    paused: bool = False
    problem: str = ""
    nothing_fails: bool = False
    strategy: str | None = None  # None leaves the choice to the search
    granularity: int | None = None
