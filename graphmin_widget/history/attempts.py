"""Checkpoints and attempts. The widget, the progress bar and the run folder all read these."""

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
    """Everything besides the case that a verdict depends on. Functions are stored by name only."""

    torch: str
    check: Check
    patched: bool = False  # the failure showed only in the user's own process
    predicate: str = field(default="", compare=False)
    setup: str = field(default="", compare=False)
    timeout: float | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A graph that the search has reached, and can go back to."""

    number: int
    case: Case = field(repr=False)
    failure: Failure
    parent: "Checkpoint | None" = field(default=None, repr=False)
    # None until it has been seen to fail.
    conditions: RunConditions | None = field(default=None, repr=False)
    label: str = ""  # where it is in PyTorch's files
    stated_nodes: int | None = field(default=None, repr=False)  # set if only a log's count is known

    @property
    def confirmed(self) -> bool:
        return self.conditions is not None

    @property
    def has_graph(self) -> bool:
        return self.stated_nodes is None

    @property
    def can_be_located(self) -> bool:
        """True if its nodes have values, and some come out wrong."""
        where = self.failure.difference
        is_of_values = self.failure.kind == "mismatch" and not (where and where.aspect)
        return self.confirmed and is_of_values and self.case.graph.has_values

    @property
    def size(self) -> Size:
        return self.case.size._replace(nodes=self.stated_nodes or self.case.size.nodes)

    @property
    def node_count(self) -> int:
        """The count shown to people. It omits fx's output node, unless it was read from a log."""
        return self.stated_nodes or self.case.size.node_count

    def require_graph(self) -> None:
        if not self.has_graph:
            raise GraphminError(
                "A log holds no graphs, so there is nothing to run. Open the checkpoints that it "
                "names, or minifier_launcher.py."
            )

    def failing_line(self) -> list[tuple[Case, Failure]]:
        """Returns this case and its ancestors that were seen to fail, newest first."""
        return [(point.case, point.failure) for point in self.lineage() if point.confirmed]

    def lineage(self) -> list["Checkpoint"]:
        """Returns this checkpoint, its parent, and so on back to the original."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line

    def first_with_this_failure(self) -> "Checkpoint":
        """Returns the original, or the checkpoint where the user switched to this failure."""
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
    tactic: str = field(default="", kw_only=True)  # see `Move.tactic`
    line: str = field(default="", kw_only=True)  # see `Proposal.line`

    @property
    def node_count(self) -> int:
        return self.size.node_count if self.base.has_graph else self.size.nodes

    @property
    def adds_nodes(self) -> bool:
        """True if the candidate has calls that its base lacks, as after lowering to ATen."""
        new = (node for nodes in self.edit.rewrite.values() for node in nodes)
        return any(node.is_call and node.name not in self.base.case.graph for node in new)

    def candidate(self) -> Case:
        return self.edit.apply(self.base.case)

    def __repr__(self) -> str:
        return f"<Trial {self.strategy} at {self.granularity}: {self.explanation}>"


@dataclass(frozen=True, eq=False, repr=False)
class Attempt(Trial):
    """One candidate that was tested, and what happened.

        attempt = minimizer.step()
        print(attempt.explanation, attempt.verdict, attempt.accepted)

    The verdict "same" means that the candidate still shows the failure.
    """

    number: int
    verdict: Verdict
    accepted: bool
    failure: Failure | None
    seconds: float
    output: str  # what the worker printed
    remark: str = ""  # why a candidate that looks as if it fails does not count

    def __repr__(self) -> str:
        how = f"{self.strategy} at {self.granularity}"
        return f"<Attempt {self.number} {self.verdict}, {how}: {self.explanation}>"


def abridged(attempt: Attempt) -> Attempt:
    """Shortens the text of a late rejected attempt, to limit the memory of a long run."""
    if attempt.number <= _ATTEMPTS_KEPT_WHOLE:
        return attempt
    failure = attempt.failure
    failure = failure and replace(failure, text=shortened(failure.text, _LATE_TEXT))
    return replace(attempt, failure=failure, output=attempt.output[-_LATE_OUTPUT:])


def removed_between(old: Graph, new: Graph) -> tuple[str, ...]:
    """Returns the names of the nodes that were removed, and of the calls that became inputs."""
    calls = set(new.calls)
    return tuple(n.name for n in old.nodes if n.name not in (calls if n.is_call else new))


@dataclass(frozen=True)
class Rerun:
    """The outcome of running a checkpoint again. The verdict "same" means that it still fails."""

    checkpoint: int
    device: str
    verdict: Verdict
    failure: Failure | None
    seconds: float


@dataclass(frozen=True)
class OtherFailure:
    failure: Failure
    count: int
    attempt: Attempt  # the smallest candidate that showed this failure


def other_failures(attempts: list[Attempt], chased: Failure) -> list[OtherFailure]:
    groups: dict[object, list[Attempt]] = {}
    for attempt in attempts:
        failure = attempt.failure
        if attempt.verdict == "other" and failure and not failure.is_same_as(chased):
            groups.setdefault((failure.kind, failure.identity), []).append(attempt)
    smallest = [(min(group, key=lambda a: a.size), len(group)) for group in groups.values()]
    return [OtherFailure(a.failure, count, a) for a, count in smallest if a.failure]


class Totals:
    """The number of queries and the seconds that a run has used."""

    def __init__(self) -> None:
        self.queries, self._is_counting = 0, True
        # Seconds so far, and the start time if the clock is running.
        self._clock: tuple[float, float | None] = 0.0, None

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
        """Does not count queries made in this block, because they are not part of the search."""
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
