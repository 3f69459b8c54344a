"""Chooses the next candidate, tests it, and accepts it if it still fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint, Trial, abridged
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.history.state import Event, Measured, Moved, Pinned, Reached, State, Tried
from graphmin_widget.history.watched import Watched
from graphmin_widget.reduce import flakiness, schedules
from graphmin_widget.reduce.gate import Gate
from graphmin_widget.reduce.moves import Move
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.reduce.subjects import Subject, subject_of
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.own import OwnStrategy, StrategyFailed, strategy_of
from graphmin_widget.strategies.source import SOURCE_STRATEGIES
from graphmin_widget.strategies.strategy import Strategy

_SCHEDULES = ("automatic", "classic")


@dataclass(frozen=True)
class Choice:
    """The strategy or schedule to use. If `granularity` is None, it halves from `most` to 1."""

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
        listed = (*STRATEGIES, *SOURCE_STRATEGIES, *own)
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


class Reducer:
    def __init__(
        self,
        state: State,
        commit: Callable[[Event], None],
        oracle: Oracle,
        strategies: Sequence[Strategy],
        own: Sequence[Strategy] = (),
    ) -> None:
        """`commit` applies an event to `state`. The reducer never changes `state` directly."""
        self.state, self._gate = state, Gate(oracle, state.rejected)
        self._commit, self._oracle, self._strategies = commit, oracle, strategies
        self._planned: object = None
        self._own = tuple(own)  # the user's, for the automatic schedule

    @staticmethod
    def unsaved(
        case: Case, failure: Failure, oracle: Oracle, strategies: Sequence[Strategy]
    ) -> "Reducer":
        state = State()
        reducer = Reducer(state, state.apply, oracle, strategies)
        reducer.restate(case, failure, None)
        return reducer

    def peek(self, choice: Choice) -> Trial | None:
        """Returns the trial that `step` would test next, or None if there is none."""
        state = self.state
        plan = state.current, choice, state.pinned
        if self._planned != plan:
            self._gate.open(state.current, self._moves(choice), state.pinned)
            self._planned = plan
        if choice.is_automatic and not state.rate.is_flaky:
            self._gate.screen()
        trial = self._gate.peek()
        if trial or state.current is state.best or not choice.is_automatic:
            return trial
        self.go_to(state.best, ScheduleState(turn=(0, 0), in_aten=True))
        return self.peek(choice)

    def offer(self, move: Move) -> Trial:
        """Makes the user's own move the next trial, even if it was rejected before."""
        self._planned = None
        self._gate.open(self.state.current, iter([move]), self.state.pinned, again=True)
        if trial := self._gate.peek():
            return trial
        raise GraphminError(
            "That removes nothing. The nodes cannot run in eager mode, and so have no recorded "
            "value to replace them. Select their users too."
        )

    def step(self, choice: Choice) -> Attempt | None:
        return self.judge(speculate=False) if self.peek(choice) else None

    def judge(self, speculate: bool) -> Attempt:
        """Tests the trial that `peek` or `offer` has just returned, and records the attempt."""
        state = self.state
        admitted, verdict, outcome = self._gate.judge(state.rate, speculate)
        trial, base = admitted.trial, admitted.trial.base
        # A node may have been pinned while the query ran.
        follows = verdict == "same" and state.pinned.isdisjoint(trial.removed)
        settled = follows and subject_of(base.case.graph).settled(trial, outcome, self._oracle)
        follows, (trial, outcome) = bool(settled), settled or (trial, outcome)
        attempt = Attempt(
            **vars(replace(trial, size=outcome.case.size)),
            number=len(state.attempts) + 1,
            verdict=verdict,
            accepted=follows and outcome.case.size < state.best.case.size,
            failure=outcome.failure,
            seconds=outcome.seconds,
            output=outcome.output,
            remark=outcome.remark,
        )
        if follows and outcome.failure:
            self.replan()
            number = len(state.checkpoints)
            point = Checkpoint(number, outcome.case, outcome.failure, base, base.conditions)
            self._commit(Tried(attempt, admitted.key, point, admitted.schedule))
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
        watched: Watched | None = None,
    ) -> None:
        """Adds a checkpoint without an attempt: the original, or a new device or failure."""
        number, label = len(self.state.checkpoints), parent.label if parent else ""
        self.replan()
        point = Checkpoint(number, case, failure, parent, self._oracle.conditions, label)
        self._commit(Reached(point, notes, rate, watched))

    def measure(self) -> None:
        """Measures how often the current graph fails. Flakiness can void earlier rejections."""
        state, point = self.state, self.state.current
        confirming = (
            0 if state.rate.is_flaky else flakiness.confirming_queries(point, state.attempts)
        )
        query = self._oracle.query(point.case, point.failure)
        rate = flakiness.measured(self._oracle, query, confirming)
        self.replan()
        self._commit(Measured(rate))

    def go_to(self, checkpoint: Checkpoint, schedule: ScheduleState | None = None) -> None:
        self.replan()
        self._commit(Moved(checkpoint.number, schedule))

    def pin_only(self, names: frozenset[str]) -> None:
        self._commit(Pinned(names))

    def cancel_queries_ahead(self) -> None:
        self._gate.cancel_ahead()

    def replan(self) -> None:
        self._gate.clear()
        self._planned = None

    def _moves(self, choice: Choice) -> Iterator[Move]:
        state = self.state
        case, subject = state.current.case, subject_of(state.current.case.graph)
        if choice.is_automatic:
            schedule = state.schedule_states.get(state.current, ScheduleState())
            schedule = replace(schedule, needed=schedule.needed | state.pinned)
            return schedules.long_shots_last(self._automatic(subject, schedule), state.attempts)
        listed = subject.strategies([choice.own] if choice.own else self._strategies)
        chosen: Sequence[Strategy] = [s for s in listed if s.name == choice.strategy]
        if choice.strategy == "classic":
            chosen = subject.classic
        elif not chosen:
            raise GraphminError(
                f"This run shrinks {subject.name}, which {choice.strategy} does not work "
                f"on. Use one "
                f"of: {', '.join(s.name for s in listed)}."
            )
        levels = (
            [choice.granularity]
            if choice.granularity
            else schedules.granularities(case, choice.most)
        )
        return schedules.scan(case, chosen, levels)

    def _automatic(self, subject: Subject, schedule: ScheduleState) -> Iterator[Move]:
        try:
            yield from subject.automatic(self.state.current, schedule, self._strategies, self._own)
        except StrategyFailed as error:
            self._own = tuple(strategy for strategy in self._own if strategy.name != error.name)
            raise GraphminError(
                f"{error} Run again, or resume the saved run, to continue without it."
            ) from error.__cause__
