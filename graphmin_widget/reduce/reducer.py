"""One search: what it tries next, and what follows from a verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint, Trial, abridged
from graphmin_widget.history.state import Event, Measured, Moved, Pinned, Reached, State, Tried
from graphmin_widget.reduce import flakiness, schedules
from graphmin_widget.reduce.gate import Gate
from graphmin_widget.reduce.moves import Lead, Move
from graphmin_widget.strategies import CLASSIC, STRATEGIES
from graphmin_widget.strategies.own import OwnStrategy, StrategyFailed, strategy_of
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.workers.executor import Runner

_SCHEDULES = ("automatic", "classic")


@dataclass(frozen=True)
class Choice:
    """A strategy or a schedule. A granularity is held fixed; without one it halves from `most`."""

    strategy: str = "automatic"
    granularity: int | None = None
    most: int | None = None
    own: Strategy | None = None  # if `strategy` names one of the user's

    @staticmethod
    def of(
        strategy: str | OwnStrategy | None, granularity: int | None, own: Sequence[Strategy] = ()
    ) -> "Choice":
        if granularity is not None and (type(granularity) is not int or granularity < 1):
            raise ValueError(
                f"granularity is {granularity!r}. Pass a whole number of nodes, 1 or more."
            )
        if callable(strategy):
            made = strategy_of(strategy)
            return Choice(made.name, granularity, own=made)
        listed = (*STRATEGIES, *own)
        names = {name.lower(): name for name in (*_SCHEDULES, *(s.name for s in listed))}
        titles = {s.title.lower(): s.name for s in listed}
        name = (titles | names).get(str(strategy or "automatic").lower())
        if name is None:
            raise ValueError(
                f"Unknown strategy {strategy!r}. Use one of: {', '.join(names.values())}; "
                "or add your own with strategies=[...]."
            )
        name = "classic" if name == "automatic" and granularity else name
        return Choice(name, granularity, own=next((s for s in own if s.name == name), None))

    @property
    def is_automatic(self) -> bool:
        return self.strategy == "automatic"


class Search:
    def __init__(
        self,
        state: State,
        commit: Callable[[Event], None],
        runner: Runner,
        strategies: Sequence[Strategy],
    ) -> None:
        """`commit` applies an event to `state`, which nothing else changes."""
        self.state, self.gate = state, Gate(runner, state.rejected)
        self._commit, self._runner, self._strategies = commit, runner, strategies
        self._planned: object = None
        self.own: tuple[Strategy, ...] = ()  # the user's, for the automatic schedule

    @staticmethod
    def unsaved(
        case: Case, failure: Failure, runner: Runner, strategies: Sequence[Strategy]
    ) -> "Search":
        state = State()
        search = Search(state, state.apply, runner, strategies)
        search.restate(case, failure, None)
        return search

    def peek(self, choice: Choice) -> Trial | None:
        """The trial that `step` would make."""
        state = self.state
        plan = state.current, choice, state.pinned
        if self._planned != plan:
            self.gate.open(state.current, self._moves(choice), state.pinned)
            self._planned = plan
        trial = self.gate.peek()
        if trial or state.current is state.best or not choice.is_automatic:
            return trial
        self.go_to(state.best, Lead(turn=(0, 0), lowered=True))
        return self.peek(choice)

    def offer(self, move: Move) -> Trial:
        """Puts a move made by hand in the schedule's place, even if it was rejected before."""
        self._planned = None
        self.gate.open(self.state.current, iter([move]), self.state.pinned, again=True)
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
        state = self.state
        admitted, verdict, outcome = self.gate.judge(state.rate, speculate)
        trial, base = admitted.trial, admitted.trial.base
        # A node may have been pinned while the query ran.
        follows = verdict == "same" and state.pinned.isdisjoint(trial.removed)
        attempt = Attempt(
            **vars(replace(trial, size=outcome.case.size)),
            number=len(state.attempts) + 1,
            verdict=verdict,
            accepted=follows and outcome.case.size < state.best.case.size,
            failure=outcome.failure,
            seconds=outcome.seconds,
            output=outcome.output,
        )
        if follows and outcome.failure:
            self.replan()
            number = len(state.checkpoints)
            point = Checkpoint(number, outcome.case, outcome.failure, base, base.terms)
            self._commit(Tried(attempt, admitted.key, point, admitted.lead))
        else:
            self._commit(Tried(abridged(attempt), admitted.key))
        return attempt

    def restate(
        self,
        case: Case,
        failure: Failure,
        parent: Checkpoint | None,
        notes: tuple[str, ...] = (),
        rate: Rate | None = None,
    ) -> None:
        """Goes on from the original, or a case on another device or with another failure."""
        number, label = len(self.state.checkpoints), parent.label if parent else ""
        self.replan()
        point = Checkpoint(number, case, failure, parent, self._runner.terms, label)
        self._commit(Reached(point, notes, rate))

    def measure(self) -> None:
        """Sees how often the current checkpoint fails. Earlier rejections may then be void."""
        state, point = self.state, self.state.current
        confirming = (
            0 if state.rate.is_flaky else flakiness.confirming_queries(point, state.attempts)
        )
        query = self._runner.query(point.case, point.failure)
        rate = flakiness.measured(self._runner, query, confirming)
        self.replan()
        self._commit(Measured(rate))

    def go_to(self, checkpoint: Checkpoint, lead: Lead | None = None) -> None:
        self.replan()
        self._commit(Moved(checkpoint.number, lead))

    def pin_only(self, names: frozenset[str]) -> None:
        self._commit(Pinned(names))

    def replan(self) -> None:
        self.gate.clear()
        self._planned = None

    def _moves(self, choice: Choice) -> Iterator[Move]:
        state = self.state
        case, failure = state.current.case, state.current.failure
        if choice.is_automatic:
            lead = state.leads.get(state.current, Lead())
            lead = replace(lead, needed=lead.needed | state.pinned)
            return self._automatic(case, failure, lead)
        listed = [choice.own] if choice.own else self._strategies
        chosen = [s for s in listed if s.name == choice.strategy] or CLASSIC
        levels = (
            [choice.granularity]
            if choice.granularity
            else schedules.granularities(case, choice.most)
        )
        return schedules.scan(case, chosen, levels)

    def _automatic(self, case: Case, failure: Failure, lead: Lead) -> Iterator[Move]:
        try:
            yield from schedules.automatic(case, failure, lead, self._strategies, self.own)
        except StrategyFailed as error:
            self.own = tuple(strategy for strategy in self.own if strategy.name != error.name)
            raise GraphminError(
                f"{error} Run again, or resume the saved run, to go on without it."
            ) from error.__cause__
