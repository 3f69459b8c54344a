"""What was observed on the way, when it was not the failure. The verdict is computed from these."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphmin_widget.capturing.graph_capture import RaisedAt
from graphmin_widget.capturing.whole_model import Agrees, Differs
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import crash
from graphmin_widget.checks.report import Report
from graphmin_widget.targets.running import NotCompared

if TYPE_CHECKING:
    from graphmin_widget.finding.suspect import Suspect


@dataclass(frozen=True)
class Passed:
    suspect: "Suspect"  # with the values and facts that the worker filled in
    seconds: float


@dataclass(frozen=True)
class FailedOtherwise:
    """A suspect failed in a way that was not asked for."""

    failure: Failure


@dataclass(frozen=True)
class Stopped:
    """The user's code did not finish when we called it."""

    failure: Failure
    line: str

    @staticmethod
    def of(report: Report) -> "Stopped | None":
        if report.ending == "finished":
            return None
        return Stopped(
            report.error or crash.describe(report), (report.last(RaisedAt) or RaisedAt("")).line
        )


@dataclass(frozen=True)
class NotReproduced:
    """Our copy of the user's code does not behave as their code does."""

    reason: str


@dataclass(frozen=True)
class WorkerLacks:
    """A worker could not run it at all."""

    reason: str


@dataclass(frozen=True)
class PythonAgrees:
    calls: int  # whose results and side effects were compared with a run without the compiler


@dataclass(frozen=True)
class PythonUnchecked:
    why: str  # completes "because"
    was_begun: bool = True


Tried = (
    Passed
    | FailedOtherwise
    | Stopped
    | NotReproduced
    | WorkerLacks
    | NotCompared
    | Differs
    | Agrees
    | PythonAgrees
    | PythonUnchecked
)
