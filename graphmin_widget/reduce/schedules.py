"""Schedules decide which moves to try, and in which order."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.statements import MOST_STATEMENTS
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.attempts import Attempt
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.reduce import bisection
from graphmin_widget.reduce.moves import Move, power_of_two_within
from graphmin_widget.reduce.tactics import POLISH
from graphmin_widget.strategies import (
    CLASSIC,
    bypass_nodes,
    delta_debugging,
    drop_operands,
    drop_settings,
    freeze_sizes,
    lower_to_aten,
    remove_outputs,
    shrink_shapes,
    simplify_together,
    simplify_values,
    truncate_suffix,
)
from graphmin_widget.strategies.source import (
    SOURCE_STRATEGIES,
    descend,
    remove_statements,
    simplify_expressions,
)
from graphmin_widget.strategies.strategy import Strategy

# These leave the calls as they are, so they come once those are minimal.
OF_INPUTS = {
    module.STRATEGY.name
    for module in (simplify_together, freeze_sizes, drop_settings, simplify_values, shrink_shapes)
}
_SELDOM_WORK = {module.STRATEGY.name for module in (truncate_suffix, bypass_nodes, drop_operands)}
# A graph with this few calls probably needs them all.
_PROBABLY_MINIMAL = 4


def largest_granularity(case: Case) -> int:
    return power_of_two_within(len(case.graph.calls))


def granularities(case: Case, most: int | None = None) -> list[int]:
    """Returns the powers of two from the largest that fits the graph down to 1."""
    largest = min(largest_granularity(case), most or len(case.graph.nodes) + 1)
    return [largest >> shift for shift in range(largest.bit_length())]


def alone(case: Case, strategy: Strategy, granularity: int) -> Iterator[Move]:
    for proposal in strategy.propose(case, granularity):
        yield Move(strategy.name, granularity, proposal)


def scan(case: Case, strategies: Sequence[Strategy], levels: Sequence[int]) -> Iterator[Move]:
    """Tries every strategy at one granularity before the next, as PyTorch's minifier does."""
    for granularity, strategy in itertools.product(levels, strategies):
        if strategy.granular or granularity == levels[0]:
            yield from alone(case, strategy, granularity)


def automatic(
    case: Case,
    failure: Failure,
    schedule: ScheduleState,
    strategies: Sequence[Strategy],
    own: Sequence[Strategy] = (),
) -> Iterator[Move]:
    """Tries the calls that the error names, then bisects, then tries each strategy in turn.

    The user's `own` strategies know the model, so they go first for as long as they succeed.
    """
    graph = case.graph
    if schedule.turn is None and not schedule.heard_the_error:
        yield from (
            replace(move, schedule=schedule) for move in scan(case, own, granularities(case))
        )
    if schedule.turn is None:
        named = () if schedule.heard_the_error else failure.suspects
        is_a_stretch = failure.kind == "mismatch" and len(named) > bisection.FEW
        first = bisection.where_it_begins if is_a_stretch else bisection.around_the_error
        moves = itertools.chain(first(graph, named, schedule), bisection.by_halves(graph, schedule))
        yield from (move for move in moves if move.granularity)
    to_aten = lower_to_aten.STRATEGY
    yield from _polish(
        case, schedule, [strategy for strategy in strategies if strategy is not to_aten], own
    )
    if to_aten in strategies and not schedule.in_aten:
        yield from (
            replace(move, schedule=ScheduleState(in_aten=True)) for move in alone(case, to_aten, 1)
        )


def _polish(
    case: Case, schedule: ScheduleState, strategies: list[Strategy], own: Sequence[Strategy]
) -> Iterator[Move]:
    # Nearly every truncation is rejected at this point, so truncations come after the other edits.
    passes = [(strategy, 1) for strategy in strategies if strategy is not truncate_suffix.STRATEGY]
    passes += [(truncate_suffix.STRATEGY, 1)]
    passes += [(s, level) for level in granularities(case)[::-1][1:] for s in CLASSIC]
    passes += [(s, level) for level in granularities(case) for s in own]
    is_small = len(case.graph.calls) <= _PROBABLY_MINIMAL
    for move in _in_turn(case, schedule, passes):
        is_cut = move.strategy in (delta_debugging.STRATEGY.name, remove_outputs.STRATEGY.name)
        is_long_shot = move.strategy in _SELDOM_WORK or (
            is_cut and (is_small or move.granularity > 1)
        )
        yield _as_long_shot(move) if is_long_shot else move


def _as_long_shot(move: Move) -> Move:
    return replace(move, proposal=replace(move.proposal, is_long_shot=True))


def of_source(case: Case, schedule: ScheduleState) -> Iterator[Move]:
    # They do not depend on the size, so a place in the list stays valid as the program shrinks.
    levels = [1 << power for power in reversed(range(MOST_STATEMENTS.bit_length()))]
    passes = [(s, level) for s in SOURCE_STRATEGIES for level in (levels if s.granular else (1,))]
    return _in_turn(case, schedule, passes)


def long_shots_last(moves: Iterator[Move], attempts: Sequence[Attempt]) -> Iterator[Move]:
    """An edit that was rejected seldom works after an unrelated success, so it comes last."""
    rejected = {(a.strategy, a.explanation) for a in attempts if a.verdict != "same"}
    of_calls, of_inputs, retries = list[Move](), list[Move](), list[Move]()
    for move in moves:
        if move.strategy == lower_to_aten.STRATEGY.name:  # that ends this search
            yield from (*_settings_last([*of_calls, *of_inputs, *retries]), move)
            of_calls, of_inputs, retries = [], [], []
        elif move.tactic != POLISH.name:
            yield move
        elif (move.strategy, move.proposal.explanation) in rejected:
            retries.append(_as_long_shot(move))
        elif move.proposal.is_long_shot:
            (of_inputs if move.strategy in OF_INPUTS else of_calls).append(move)
        elif move.strategy in OF_INPUTS:
            yield from (*of_calls, move)
            of_calls = []
        else:
            yield move
    yield from _settings_last([*of_calls, *of_inputs, *retries])


def _settings_last(moves: list[Move]) -> list[Move]:
    """A candidate with other settings would split those that can share a compile."""
    return sorted(moves, key=lambda move: move.strategy == drop_settings.STRATEGY.name)


def _in_turn(
    case: Case, schedule: ScheduleState, passes: list[tuple[Strategy, int]]
) -> Iterator[Move]:
    """Tries every pass once, starting from the one that last succeeded."""
    first, skipped = schedule.turn or (0, 0)
    first = min(first, len(passes) - 1)

    def moves(number: int, start: int = 0, stop: int | None = None) -> Iterator[Move]:
        for index, move in itertools.islice(enumerate(alone(case, *passes[number])), start, stop):
            resume = index if move.strategy in _RESUMED else 0
            turn = (0, 0) if move.strategy == descend.STRATEGY.name else (number, resume)
            then = ScheduleState(turn=turn, in_aten=schedule.in_aten)
            yield replace(move, schedule=then, tactic=POLISH.name)

    yield from moves(first, skipped)
    # Once its parts have been tried one by one, the whole is not worth another query.
    earlier = (n for n in range(first) if passes[n][0] is not simplify_together.STRATEGY)
    for number in (*range(first + 1, len(passes)), *earlier):
        yield from moves(number)
    yield from moves(first, 0, skipped)


# After a success, these go on from where they were, and try their earlier edits again last.
_RESUMED = {s.name for s in CLASSIC} | {
    module.STRATEGY.name for module in (drop_settings, remove_statements, simplify_expressions)
}
