"""The state of one search: where it stands, what it has tried, and what it tries next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError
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
        self.pinned = frozenset[str]()
        self._strategies = strategies
        self._leads: dict[Checkpoint, Lead] = {}
        self._planned: object = None

    def peek(self, choice: Choice) -> Trial | None:
        """The trial that `step` would make."""
        plan = self.current, choice, self.pinned
        if self._planned != plan:
            self.gate.open(self.current, self._moves(choice), self.pinned)
            self._planned = plan
        trial = self.gate.peek()
        if trial or self.current is self.best or not choice.is_automatic:
            return trial
        self._leads[self.best] = Lead(turn=(0, 0), lowered=True)
        self.go_to(self.best)
        return self.peek(choice)

    def offer(self, move: Move) -> Trial:
        """Puts a move made by hand in the schedule's place, even if it was rejected before."""
        self._planned = None
        self.gate.open(self.current, iter([move]), self.pinned, again=True)
        if trial := self.gate.peek():
            return trial
        raise GraphminError(
            "That removes nothing: the nodes cannot run in eager mode, so they have no value to "
            "stand in for them, or they are pinned. Select their users too, or unpin them."
        )

    def step(self, choice: Choice) -> Attempt | None:
        return self.judge(speculate=False) if self.peek(choice) else None

    def judge(self, speculate: bool) -> Attempt:
        """Queries the trial that `peek` or `offer` has just given."""
        trial, verdict, outcome, lead = self.gate.judge(speculate)
        # A node may have been pinned while the query ran.
        follows = verdict == "same" and self.pinned.isdisjoint(trial.removed)
        accepted = follows and outcome.case.size < self.best.case.size
        attempt = Attempt(
            **vars(replace(trial, size=outcome.case.size)),
            number=len(self.attempts) + 1,
            verdict=verdict,
            accepted=accepted,
            failure=outcome.failure,
            seconds=outcome.seconds,
            output=outcome.output,
        )
        self.attempts.append(attempt)
        if follows and outcome.failure:
            self.gate.clear()
            self.current = self._add(outcome.case, outcome.failure, self.current)
            self._leads[self.current] = lead
            self.best = self.current if accepted else self.best
        return attempt

    def restate(self, case: Case, failure: Failure, parent: Checkpoint) -> None:
        """Goes on from a case on another device, or with another failure."""
        self.go_to(self._add(case, failure, parent))

    def go_to(self, checkpoint: Checkpoint) -> None:
        self.current = self.best = checkpoint
        self.replan()

    def replan(self) -> None:
        self.gate.clear()
        self._planned = None

    def _add(self, case: Case, failure: Failure, parent: Checkpoint) -> Checkpoint:
        self.checkpoints.append(Checkpoint(len(self.checkpoints), case, failure, parent))
        return self.checkpoints[-1]

    def _moves(self, choice: Choice) -> Iterator[Move]:
        case, failure = self.current.case, self.current.failure
        if choice.is_automatic:
            lead = self._leads.get(self.current, Lead())
            lead = replace(lead, needed=lead.needed | self.pinned)
            return schedules.automatic(case, failure, lead, self._strategies)
        chosen = [s for s in self._strategies if s.name == choice.strategy] or CLASSIC
        levels = (
            [choice.granularity]
            if choice.granularity
            else schedules.granularities(case, choice.most)
        )
        return schedules.scan(case, chosen, levels)
