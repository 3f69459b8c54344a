"""The state of one search: where it stands, what it has tried, and what it tries next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure
from graphmin_widget.search import schedules
from graphmin_widget.search.gate import Gate
from graphmin_widget.search.history import Attempt, Checkpoint, Trial
from graphmin_widget.search.moves import Lead, Move
from graphmin_widget.search.runner import Runner
from graphmin_widget.strategies import CLASSIC, STRATEGIES
from graphmin_widget.strategies.strategy import Strategy

_SCHEDULES = ("automatic", "classic")


@dataclass(frozen=True)
class Choice:
    """A strategy or a schedule. A granularity is held fixed; without one it halves from `most`."""

    strategy: str = "automatic"
    granularity: int | None = None
    most: int | None = None

    @staticmethod
    def of(strategy: str | None, granularity: int | None) -> "Choice":
        if granularity is not None and (type(granularity) is not int or granularity < 1):
            raise ValueError(
                f"granularity is {granularity!r}. Pass a whole number of nodes, 1 or more."
            )
        names = {name: name for name in (*_SCHEDULES, *(s.name for s in STRATEGIES))}
        titles = {s.title.lower(): s.name for s in STRATEGIES}
        name = (names | titles).get(str(strategy or "automatic").lower())
        if name is None:
            raise ValueError(f"Unknown strategy {strategy!r}. Use one of: {', '.join(names)}.")
        return Choice("classic" if name == "automatic" and granularity else name, granularity)

    @property
    def is_automatic(self) -> bool:
        return self.strategy == "automatic"


class Search:
    def __init__(
        self, case: Case, failure: Failure, runner: Runner, strategies: Sequence[Strategy]
    ) -> None:
        self.original = self.best = Checkpoint(0, case, failure)
        # The same as `best`, but for a second search that has not yet got below the first.
        self.current = self.best
        self.checkpoints = [self.original]
        self.attempts: list[Attempt] = []
        self.gate = Gate(runner)
        self._strategies = strategies
        self._leads: dict[Checkpoint, Lead] = {}
        self._planned: tuple[Checkpoint, Choice] | None = None

    def peek(self, choice: Choice) -> Trial | None:
        """The trial that `step` would make."""
        if self._planned != (self.current, choice):
            self.gate.open(self.current, self._moves(choice))
            self._planned = self.current, choice
        trial = self.gate.peek()
        if trial or self.current is self.best or not choice.is_automatic:
            return trial
        self._leads[self.best] = Lead(turn=(0, 0), lowered=True)
        self.go_to(self.best)
        return self.peek(choice)

    def step(self, choice: Choice, speculate: bool = False) -> Attempt | None:
        trial = self.peek(choice)
        if trial is None:
            return None
        verdict, outcome, lead = self.gate.judge(speculate)
        accepted = verdict == "same" and outcome.case.size < self.best.case.size
        attempt = Attempt(
            **vars(trial) | {"size": outcome.case.size},
            number=len(self.attempts) + 1,
            verdict=verdict,
            accepted=accepted,
            failure=outcome.failure,
            seconds=outcome.seconds,
            output=outcome.output,
        )
        self.attempts.append(attempt)
        if verdict == "same" and outcome.failure:
            self.gate.clear()
            self.current = self._add(outcome.case, outcome.failure, self.current)
            self._leads[self.current] = lead
            self.best = self.current if accepted else self.best
        return attempt

    def restate(self, case: Case, failure: Failure) -> None:
        """Goes on from the same graph on another device, or with another failure."""
        self.gate.forget()
        self.go_to(self._add(case, failure, self.current))

    def go_to(self, checkpoint: Checkpoint) -> None:
        self.gate.clear()
        self.current = self.best = checkpoint
        self._planned = None

    def _add(self, case: Case, failure: Failure, parent: Checkpoint) -> Checkpoint:
        self.checkpoints.append(Checkpoint(len(self.checkpoints), case, failure, parent))
        return self.checkpoints[-1]

    def _moves(self, choice: Choice) -> Iterator[Move]:
        case, failure = self.current.case, self.current.failure
        if choice.is_automatic:
            return schedules.automatic(
                case, failure, self._leads.get(self.current, Lead()), self._strategies
            )
        chosen = [s for s in self._strategies if s.name == choice.strategy] or CLASSIC
        levels = (
            [choice.granularity]
            if choice.granularity
            else schedules.granularities(case, choice.most)
        )
        return schedules.scan(case, chosen, levels)
