"""The interface that every worker pool implements."""

from collections.abc import Callable
from typing import Any, Protocol

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.errors import GraphminError

Setup = Callable[[], Any] | None


class Cancelled(Exception):
    """The job was stopped on purpose."""


class WorkerLost(GraphminError):
    """The worker died for a reason unrelated to the job."""


class NeverStarted(WorkerLost):
    """The worker died before it received the job."""


class CannotSend(GraphminError):
    """The job holds something that cannot be pickled."""


class Ticket(Protocol):
    def wait(self) -> Report:
        """Waits for the job's report. It may raise `Cancelled` or `WorkerLost`."""

    def cancel(self) -> None:
        """Cancels the job. It is safe to call from any thread, at any time."""


class Pool(Protocol):
    isolated: bool

    @property
    def size(self) -> int:
        """How many jobs are worth running at once. It can change."""

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> Ticket: ...

    def warm_up(self, inductor: bool) -> None:
        """A hint that Dynamo will be needed, and perhaps Inductor."""

    def close(self) -> None:
        """Leaves no process or file behind. The next job starts the pool again."""
