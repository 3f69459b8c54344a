"""What a search knows, and the events that change it. A saved run is its list of events."""

from dataclasses import dataclass, field

from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.node_errors import NodeError
from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.history.watched import Watched

# If a flaky failure turns out to need this many times more tries, earlier rejections are dropped.
_MARGIN = 1.5


@dataclass(frozen=True)
class Reached:
    """A checkpoint that did not come from an attempt: the original, or one under new conditions."""

    checkpoint: Checkpoint
    notes: tuple[str, ...] = ()
    rate: Rate | None = None
    watched: Watched | None = None  # the program that the original was found in


@dataclass(frozen=True)
class Tried:
    attempt: Attempt
    key: int | None  # the candidate's fingerprint, so that it is not tried twice
    checkpoint: Checkpoint | None = None  # set if the search continues from the candidate
    schedule: ScheduleState = field(default_factory=ScheduleState)


@dataclass(frozen=True)
class Moved:
    number: int
    schedule: ScheduleState | None = None


@dataclass(frozen=True)
class Pinned:
    names: frozenset[str]


@dataclass(frozen=True)
class Measured:
    """The search measured how often the current checkpoint fails."""

    rate: Rate


@dataclass(frozen=True)
class Explained:
    number: int  # of a checkpoint
    explanation: Explanation


@dataclass(frozen=True)
class Located:
    """Each value of a checkpoint was compared with eager mode."""

    number: int
    errors: tuple[NodeError, ...]


@dataclass(frozen=True)
class Finished:
    notes: tuple[str, ...] = ()


Event = Reached | Tried | Moved | Pinned | Measured | Explained | Located | Finished


class State:
    best: Checkpoint
    # Usually `best`. It differs after lowering to ATen, until that graph has become the smaller
    # one.
    current: Checkpoint

    def __init__(self) -> None:
        self.checkpoints: list[Checkpoint] = []
        self.attempts: list[Attempt] = []
        self._came_from: dict[Checkpoint, Checkpoint] = {}
        self.schedule_states: dict[Checkpoint, ScheduleState] = {}
        self.rejected: set[int] = set()
        self.pinned = frozenset[str]()
        self.notes: tuple[str, ...] = ()
        self.measured: Checkpoint | None = None
        self.explanations: dict[Checkpoint, Explanation] = {}
        self.node_errors: dict[int, tuple[NodeError, ...]] = {}  # by checkpoint
        self.done = False
        self.watched: Watched | None = None
        self._rates: dict[object, Rate] = {}

    def checkpoint(self, number: int) -> Checkpoint:
        if number not in range(count := len(self.checkpoints)):
            raise GraphminError(f"There is no checkpoint {number}. Pass one from 0 to {count - 1}.")
        return self.checkpoints[number]

    @property
    def previous(self) -> Checkpoint | None:
        """Where Undo goes. After a chase, that is where the user was and not the parent."""
        return self._came_from.get(self.current, self.current.parent)

    def rate_of(self, failure: Failure) -> Rate:
        return self._rates.get((failure.kind, failure.identity), ALWAYS)

    @property
    def rate(self) -> Rate:
        return self.rate_of(self.current.failure) if self.checkpoints else ALWAYS

    def apply(self, event: Event) -> None:
        """Updates the state. Other threads may be reading, so a checkpoint is listed last."""
        only_pins_more = isinstance(event, Pinned) and event.names >= self.pinned
        self.done &= only_pins_more or isinstance(event, Explained | Located)
        match event:
            case Reached(checkpoint, notes, rate, watched):
                self.watched = watched or self.watched
                if checkpoint.parent and checkpoint.parent.confirmed:
                    self._came_from[checkpoint] = self.current
                self._go_to(checkpoint, is_best=True)
                if rate:
                    self._learn(rate)
                self._note(notes)
            case Tried(attempt, key, checkpoint, schedule):
                if checkpoint:
                    self.schedule_states[checkpoint] = schedule
                    self._go_to(checkpoint, attempt.accepted)
                # One that failed but lost a pinned node may be tried again.
                elif key is not None and (
                    attempt.verdict != "same" or self.pinned.isdisjoint(attempt.removed)
                ):
                    self.rejected.add(key)
                self.attempts.append(attempt)
            case Moved(number, schedule):
                self.current = self.best = self.checkpoints[number]
                self.schedule_states |= {self.current: schedule} if schedule else {}
            case Pinned(names):
                self.pinned = names
            case Measured(rate):
                self._learn(rate)
            case Explained(number, explanation):
                self.explanations[self.checkpoints[number]] = explanation
            case Located(number, errors):
                self.node_errors = self.node_errors | {number: errors}
            case Finished(notes):
                self.done = True
                self._note(notes)

    def _go_to(self, checkpoint: Checkpoint, is_best: bool) -> None:
        self.current = checkpoint
        if is_best:
            self.best = checkpoint
        self.checkpoints.append(checkpoint)

    def _learn(self, rate: Rate) -> None:
        point = self.measured = self.current
        if rate.tries > _MARGIN * self.rate.tries:
            self.rejected.clear()
            self.schedule_states.clear()
        self._rates[point.failure.kind, point.failure.identity] = rate

    def _note(self, notes: tuple[str, ...]) -> None:
        self.notes = tuple(dict.fromkeys([*self.notes, *notes]))
