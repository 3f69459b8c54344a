"""What a run has done. The widget, the progress bar and the run folder all read this."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from graphmin_widget.case.case import Case, Size
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, Verdict, shortened
from graphmin_widget.errors import GraphminError

_ATTEMPTS_KEPT_WHOLE, _LATE_TEXT, _LATE_OUTPUT = 100, 3000, 1000


@dataclass(frozen=True)
class RunConditions:
    """What a verdict holds under, besides the case. The user's functions are only named."""

    torch: str
    check: Check
    patched: bool = False  # the failure showed only in the user's own process
    predicate: str = field(default="", compare=False)
    setup: str = field(default="", compare=False)
    timeout: float | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    number: int
    case: Case = field(repr=False)
    failure: Failure
    parent: "Checkpoint | None" = field(default=None, repr=False)
    conditions: RunConditions | None = field(
        default=None, repr=False
    )  # None until it has been seen to fail
    label: str = ""  # where it is in PyTorch's files
    stated_nodes: int | None = field(default=None, repr=False)  # all that a log says of a graph

    @property
    def confirmed(self) -> bool:
        return self.conditions is not None

    @property
    def has_graph(self) -> bool:
        return self.stated_nodes is None

    @property
    def size(self) -> Size:
        return self.case.size._replace(nodes=self.stated_nodes or self.case.size.nodes)

    @property
    def node_count(self) -> int:
        """The count that people are shown. It leaves out fx's output node, except in a log's."""
        return self.stated_nodes or self.case.size.node_count

    def require_graph(self) -> None:
        if not self.has_graph:
            raise GraphminError(
                "A log holds no graphs, so there is nothing to run. Open the checkpoints that it "
                "names, or minifier_launcher.py."
            )

    def failing_line(self) -> list[tuple[Case, Failure]]:
        """This case, then the earlier ones that were seen to fail."""
        return [(point.case, point.failure) for point in self.lineage() if point.confirmed]

    def lineage(self) -> list["Checkpoint"]:
        """From this one back to the original."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line

    def first_with_this_failure(self) -> "Checkpoint":
        """The original, or where the user turned to another failure."""
        point = self
        while point.parent and (
            point.parent.failure.resembles(self.failure) or not point.parent.confirmed
        ):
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
    tactic: str = field(default="", kw_only=True)  # as for a `Move`

    @property
    def node_count(self) -> int:
        return self.size.node_count if self.base.has_graph else self.size.nodes

    def candidate(self) -> Case:
        return self.edit.apply(self.base.case)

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


def abridged(attempt: Attempt) -> Attempt:
    """A rejected attempt as it is kept. Late ones keep less text, or memory would grow with it."""
    if attempt.number <= _ATTEMPTS_KEPT_WHOLE:
        return attempt
    failure = attempt.failure
    failure = failure and replace(failure, text=shortened(failure.text, _LATE_TEXT))
    return replace(attempt, failure=failure, output=attempt.output[-_LATE_OUTPUT:])


def removed_between(old: Graph, new: Graph) -> tuple[str, ...]:
    """The nodes that are gone, and the calls that became inputs."""
    calls = set(new.calls)
    return tuple(n.name for n in old.nodes if n.name not in (calls if n.is_call else new))


@dataclass(frozen=True)
class Rerun:
    """What a checkpoint does now. "same" means that it still fails."""

    checkpoint: int
    device: str
    verdict: Verdict
    failure: Failure | None
    seconds: float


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


class Totals:
    """The work that a run has cost."""

    def __init__(self) -> None:
        self.queries, self._is_counting = 0, True
        self._clock: tuple[float, float | None] = 0.0, None  # so far, and since when if at work

    @property
    def seconds(self) -> float:
        so_far, since = self._clock
        return so_far + (time.monotonic() - since if since else 0)

    @seconds.setter
    def seconds(self, so_far: float) -> None:
        self._clock = so_far, self._clock[1] and time.monotonic()

    def count_query(self) -> None:
        if self._is_counting:
            self.queries += 1

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        """For queries that are no part of the search."""
        before, self._is_counting = self._is_counting, False
        try:
            yield
        finally:
            self._is_counting = before

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        self._clock = self.seconds, time.monotonic()
        try:
            yield
        finally:
            self._clock = self.seconds, None
