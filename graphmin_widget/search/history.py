"""What a run has done. The widget, the progress bar and the run folder all read this."""

from dataclasses import dataclass, field

from graphmin_widget.case.case import Case, Size
from graphmin_widget.case.edit import Edit
from graphmin_widget.checks.failure import Failure, Verdict


@dataclass(frozen=True, eq=False)
class Checkpoint:
    number: int
    case: Case = field(repr=False)
    failure: Failure
    parent: "Checkpoint | None" = field(default=None, repr=False)

    def lineage(self) -> list["Checkpoint"]:
        """From this one back to the original."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line

    def first_with_this_failure(self) -> "Checkpoint":
        """The original, or where the user turned to another failure."""
        point = self
        while point.parent and point.parent.failure.is_same_as(self.failure):
            point = point.parent
        return point


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """A candidate that has no verdict yet. It holds the edit, and none of the recorded values."""

    strategy: str
    granularity: int
    explanation: str
    removed: tuple[str, ...]
    new_inputs: tuple[str, ...]  # those of `removed` that became inputs
    size: Size
    base: Checkpoint
    edit: Edit

    def candidate(self) -> Case:
        return self.edit.apply(self.base.case, self.explanation)

    def __repr__(self) -> str:
        return f"<Trial {self.strategy} at {self.granularity}: {self.explanation}>"


@dataclass(frozen=True, eq=False, repr=False)
class Attempt(Trial):
    number: int
    verdict: Verdict
    accepted: bool
    failure: Failure | None
    seconds: float
    output: str  # what the worker printed

    def __repr__(self) -> str:
        how = f"{self.strategy} at {self.granularity}"
        return f"<Attempt {self.number} {self.verdict}, {how}: {self.explanation}>"


@dataclass(frozen=True)
class OtherFailure:
    failure: Failure
    count: int
    attempt: Attempt  # the smallest that showed it


def other_failures(attempts: list[Attempt], chased: Failure) -> list[OtherFailure]:
    groups: dict[object, list[Attempt]] = {}
    for attempt in attempts:
        failure = attempt.failure
        if attempt.verdict == "other" and failure and not failure.is_same_as(chased):
            groups.setdefault((failure.kind, failure.identity), []).append(attempt)
    smallest = [(min(group, key=lambda a: a.size), len(group)) for group in groups.values()]
    return [OtherFailure(a.failure, count, a) for a, count in smallest if a.failure]


@dataclass(frozen=True)
class Progress:
    activity: str = ""
    running: bool = False
    original: Checkpoint | None = None
    checkpoint: Checkpoint | None = None
    pending: Trial | None = None
    preview: Trial | None = None
    pinned: frozenset[str] = frozenset()
    delay: float = 0.0
    queries: int = 0
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    devices: tuple[tuple[str, str], ...] = ()
    device: str = "cpu"
    done: bool = False
    script: str | None = None
