"""The two things that the reducer can shrink: a graph, and Python source.

Their size, key, edits and words are those of `Graph` and `Statements`. This has the rest.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from graphmin_widget.case import needs
from graphmin_widget.case.cuts import cut
from graphmin_widget.case.draft import Draft, edit_to
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.statements import Statements
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Checkpoint, Trial
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.jobs.query import Outcome
from graphmin_widget.reduce import schedules
from graphmin_widget.reduce.moves import Move
from graphmin_widget.reduce.neutral_values import with_neutral_values
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.strategies import CLASSIC
from graphmin_widget.strategies.source import SOURCE_STRATEGIES
from graphmin_widget.strategies.strategy import Strategy

Strategies = Sequence[Strategy]


class Subject(Protocol):
    name: str  # completes "This run shrinks"
    classic: Strategies

    def strategies(self, for_graphs: Strategies) -> Strategies:
        """Those that work on it."""

    def automatic(
        self, point: Checkpoint, schedule: ScheduleState, built_in: Strategies, own: Strategies
    ) -> Iterator[Move]: ...

    def without(self, graph: Graph, names: list[str]) -> Edit: ...

    def needed_by(self, graph: Graph, names: frozenset[str]) -> set[str]:
        """The parts, and those that must stay with them."""

    def settled(
        self, trial: Trial, outcome: Outcome, oracle: Oracle
    ) -> tuple[Trial, Outcome] | None:
        """What the search goes on from, once a candidate has failed. None if it does not."""


class _Graph:
    name = "a graph"
    classic: Strategies = CLASSIC

    def strategies(self, for_graphs: Strategies) -> Strategies:
        return for_graphs

    def automatic(
        self, point: Checkpoint, schedule: ScheduleState, built_in: Strategies, own: Strategies
    ) -> Iterator[Move]:
        return schedules.automatic(point.case, point.failure, schedule, built_in, own)

    def without(self, graph: Graph, names: list[str]) -> Edit:
        return cut(graph, names)

    def needed_by(self, graph: Graph, names: frozenset[str]) -> set[str]:
        return set(names)  # their operands become inputs

    def settled(
        self, trial: Trial, outcome: Outcome, oracle: Oracle
    ) -> tuple[Trial, Outcome] | None:
        return trial, outcome


class _Source:
    name = "Python source"
    classic: Strategies = SOURCE_STRATEGIES

    def strategies(self, for_graphs: Strategies) -> Strategies:
        return SOURCE_STRATEGIES

    def automatic(
        self, point: Checkpoint, schedule: ScheduleState, built_in: Strategies, own: Strategies
    ) -> Iterator[Move]:
        return schedules.of_source(point.case, schedule)

    def without(self, graph: Graph, names: list[str]) -> Edit:
        draft = Draft(graph)
        draft.remove(draft[name] for name in names if name in draft)
        if edit := edit_to(graph, draft.tree):
            return edit
        raise GraphminError("That would not be valid Python. Select the whole block too.")

    def needed_by(self, graph: Graph, names: frozenset[str]) -> set[str]:
        return needs.to_run(graph, names)

    def settled(
        self, trial: Trial, outcome: Outcome, oracle: Oracle
    ) -> tuple[Trial, Outcome] | None:
        """A program's size is known only once it has run."""
        if outcome.case.size < trial.base.size:
            trial, outcome = with_neutral_values(trial, outcome, oracle)
        return (trial, outcome) if outcome.case.size < trial.base.size else None


_SUBJECTS: dict[type[Graph], Subject] = {Graph: _Graph(), Statements: _Source()}


def subject_of(graph: Graph) -> Subject:
    return _SUBJECTS[type(graph)]
