"""The two inputs of a view: the run, and the state of the widget's commands."""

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


@dataclass(frozen=True)
class DriverState:
    """What the widget's `Driver` is doing, and what the user has chosen."""

    commands: int = 0  # how many have arrived
    jobs: int = 1  # how many are queued or running; the first starts the minimizer
    job: str = ""  # the command that is queued or running
    explaining: int = 0  # explanations that are queued or running, which `jobs` does not count
    explain_problem: str = ""
    paused: bool = False
    problem: str = ""
    nothing_fails: bool = False
    strategy: str | None = None  # None leaves the choice to the search
    granularity: int | None = None
