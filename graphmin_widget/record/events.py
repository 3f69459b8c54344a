"""The events in the record of one process. docs/run-format.md describes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Launch
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.watched import Finding, Moment

Held = TypeVar("Held")


class Sealed(Generic[Held]):
    """A value that is decoded only when it is used, since that may need tensors and trust."""

    def __init__(self, load: Callable[[], Held]) -> None:
        self._load = load

    @staticmethod
    def of(value: Held) -> "Sealed[Held]":
        return Sealed(lambda: value)

    @cached_property
    def value(self) -> Held:
        return self._load()


@dataclass(frozen=True)
class Started:
    pid: int
    label: str = ""  # such as "rank 1"
    script: Launch | None = None  # if its main module is the user's own
    arguments: tuple[str, ...] = ()
    package: str = ""  # of that module
    paths: tuple[str, ...] = ()  # where it finds the user's modules
    variables: dict[str, str] = field(default_factory=dict)  # of torch, that the program has set


@dataclass(frozen=True)
class Seen:
    finding: Finding
    key: str  # the same in every process
    time: float
    evidence: Sealed[Evidence]
    is_users: bool = False  # eager mode does the same
    is_doubtful: bool = False  # it may be intended, so it counts only if nothing else explains more


@dataclass(frozen=True)
class Called:
    """A call with its model and arguments. A later event of the same call replaces it."""

    moment: Moment
    why: Literal["raised", "exported", "last"]
    call: Sealed[UserCall]


@dataclass(frozen=True)
class Rebuilt:
    """Python that makes the same calls of one function."""

    calls: tuple[int, ...]  # those in which something was found
    source: Sealed[Case]


@dataclass(frozen=True)
class Stopping:
    """The process waits to be told that its launchers are gone, and then ends."""


@dataclass(frozen=True)
class Ended:
    error: Failure | None = None  # the exception that ended it
    was_stopped: bool = False


@dataclass(frozen=True)
class Launched:
    """This and the next are in the record of `graphmin run` itself."""

    words: tuple[str, ...]
    pid: int
    may_repeat: bool = True


@dataclass(frozen=True)
class Exited:
    status: int
    stopped_by: str = ""  # "finding", "budget", "interrupted" or "terminated"
    remark: str = ""  # completes "The program", if it did not end in the usual way


@dataclass(frozen=True)
class Concluded:
    """There is nothing to shrink."""

    outcome: str  # "nothing_fails", "inconclusive" or "error"
    text: str


Event = Started | Seen | Called | Rebuilt | Stopping | Ended | Launched | Exited | Concluded
EVENTS: dict[str, Any] = {kind.__name__.lower(): kind for kind in Event.__args__}
