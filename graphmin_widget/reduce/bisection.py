"""Finds the calls that a failure needs, in about log2(n) queries for each.

Each round finds the last needed call by binary search. At first a candidate keeps only half of the
suspects and the calls just before them, so candidates shrink fast. If the needed calls turn out to
be far apart, the round starts again with whole prefixes of the graph.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from graphmin_widget.case.cuts import cut, keep
from graphmin_widget.case.graph import Graph
from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.reduce.moves import Move, power_of_two_within
from graphmin_widget.reduce.neighbours import ancestors, descendants, is_member
from graphmin_widget.reduce.tactics import (
    ERROR,
    FIRST_CALLS,
    HALVES,
    OPERANDS,
    PREFIXES,
    REMAINDER,
    STRETCH,
    Tactic,
)
from graphmin_widget.strategies import delta_debugging, truncate_suffix
from graphmin_widget.strategies.strategy import Proposal, naming, removal

FEW = 8
# Halves overlap, so with this few undecided calls they would remove hardly any.
_TOO_FEW_TO_HALVE = 12
_REACH = 3
# After this many misses in a row, check that the failure really is in what is left.
_MOST_MISSES = 4


def around_the_error(
    graph: Graph, named: tuple[str, ...], schedule: ScheduleState
) -> Iterator[Move]:
    """Tries the call that the error names, first alone and then with more of its neighbours."""
    calls = [name for name in named if name in graph and graph[name].is_call]
    if not calls:
        return
    schedule, others = replace(schedule, heard_the_error=True), _also_needed(schedule)
    sentence = f"Keep only {naming(graph, calls[:1])}, which the failure points at{others}."
    yield _keeping(graph, calls[:1], sentence, schedule, ERROR)
    calls = sorted(calls[:FEW], key=graph.position.__getitem__)
    suspects = naming(graph, calls, "calls")
    for depth in (2, 5):
        near = ancestors(graph, calls, depth) | descendants(graph, calls, depth // 2)
        # A call that shares an operand, or changes one, is usually on a line nearby.
        place = graph.calls.index(calls[-1])
        near.update(graph.calls[max(place - depth // 2, 0) : place + depth // 2 + 1])
        extra = len(near) - len(calls)
        nearby = f"{extra} {'call' if extra == 1 else 'calls'} nearby"
        sentence = f"Keep only {suspects}, which the failure points at"
        sentence += f", and {nearby}{others}." if extra else f"{others}."
        yield _keeping(graph, near, sentence, schedule, ERROR)


def where_it_begins(
    graph: Graph, calls: tuple[str, ...], schedule: ScheduleState
) -> Iterator[Move]:
    """Tries the stretch between the last right value and the first wrong one."""
    names = sorted((name for name in calls if name in graph), key=graph.position.__getitem__)
    sentence = f"Keep only {naming(graph, names)}, where the error begins, with their operands"
    sentence += f"{_also_needed(schedule)}."
    kept = ancestors(graph, names, 1)  # a view of a right value looks right, whatever it does
    yield _keeping(graph, kept, sentence, replace(schedule, heard_the_error=True), STRETCH)


def by_halves(graph: Graph, schedule: ScheduleState) -> Iterator[Move]:
    calls = [name for name in graph.calls if not is_member(graph, graph[name])]
    schedule = replace(schedule, heard_the_error=True, needed=schedule.needed.intersection(calls))
    while True:
        doubtful = [name for name in calls if name not in schedule.needed]
        suspects = sorted(
            set(schedule.suspects).intersection(doubtful), key=graph.position.__getitem__
        )
        if not suspects and len(doubtful) <= _TOO_FEW_TO_HALVE:
            yield from _without_first_calls(graph, schedule)
            return
        suspects = suspects or doubtful
        last = (
            (yield from _among_halves(graph, doubtful, suspects, schedule))
            if schedule.local
            else None
        )
        if last is None:
            last = yield from _among_prefixes(
                graph, doubtful, suspects, replace(schedule, local=False)
            )
        schedule = replace(schedule, needed=schedule.needed | {last}, suspects=(), local=True)


def _among_halves(
    graph: Graph, doubtful: list[str], suspects: list[str], schedule: ScheduleState
) -> Generator[Move, None, str | None]:
    """Returns the last needed call, or None if no single stretch of the graph fails."""

    def stretch(names: list[str], then: ScheduleState, tactic: Tactic) -> Move:
        start = doubtful.index(names[0])
        overlap = doubtful[max(start - _REACH, 0) : start]
        kept = ancestors(graph, names, _REACH).union(overlap, schedule.needed)
        sentence = f"Keep only {naming(graph, names)}, with the calls just before"
        sentence += f"{_also_needed(schedule)}."
        return _keeping(graph, kept, sentence, then, tactic)

    for _ in range(_MOST_MISSES):
        if len(suspects) > 1:
            first, suspects = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
            yield stretch(first, replace(schedule, suspects=tuple(first)), HALVES)
    then = replace(schedule, suspects=tuple(suspects))
    if len(suspects) == 1:
        then = replace(schedule, needed=schedule.needed.union(suspects), suspects=())
        yield from _with_operands(graph, suspects[0], then)
    check = stretch(suspects, then, REMAINDER)
    if check.granularity and len(schedule.suspects) != 1:
        yield check
        return None
    # No other calls are left, so the needed call must be one of the suspects.
    return (yield from _among_prefixes(graph, doubtful, suspects, schedule))


def _among_prefixes(
    graph: Graph, doubtful: list[str], suspects: list[str], schedule: ScheduleState
) -> Generator[Move, None, str]:
    while len(suspects) > 1:
        half = len(suspects) // 2
        first, suspects = suspects[:half], suspects[half:]
        kept = schedule.needed.union(doubtful[: doubtful.index(suspects[0])])
        sentence = f"Cut everything after {naming(graph, first[-1:])}{_exception_clause(schedule)}."
        move = _keeping(graph, kept, sentence, replace(schedule, suspects=tuple(first)), PREFIXES)
        yield replace(move, strategy=truncate_suffix.STRATEGY.name)
    return suspects[0]


def _with_operands(graph: Graph, last: str, schedule: ScheduleState) -> Iterator[Move]:
    """Tries `last` with more and more of its operands, which it is most likely to need."""
    found = naming(graph, sorted(schedule.needed, key=graph.position.__getitem__))
    yield _keeping(graph, schedule.needed, f"Keep only {found}.", schedule, OPERANDS)
    for depth in range(1, _REACH + 1) if len(graph.calls) > FEW else ():
        kept = ancestors(graph, [last], depth) | schedule.needed
        sentence = f"Keep only {found}, with what {last} reads, {depth} deep."
        yield _keeping(graph, kept, sentence, replace(schedule, needed=frozenset(kept)), OPERANDS)


def _without_first_calls(graph: Graph, schedule: ScheduleState) -> Iterator[Move]:
    """Each stretch was kept with the calls just before it, which mostly only make its inputs."""
    count = power_of_two_within(len(graph.calls) // 2)
    if 1 < count <= FEW:
        edit = cut(graph, graph.calls[:count])
        proposal = Proposal(edit, f"{removal(graph, edit)}.")
        yield Move(delta_debugging.STRATEGY.name, count, proposal, schedule, FIRST_CALLS.name)


def _also_needed(schedule: ScheduleState) -> str:
    return ", and what is pinned or known to be needed" if schedule.needed else ""


def _exception_clause(schedule: ScheduleState) -> str:
    return " but what is known to be needed" if schedule.needed else ""


def _keeping(
    graph: Graph, names: Iterable[str], sentence: str, schedule: ScheduleState, tactic: Tactic
) -> Move:
    """Returns a move that keeps only these calls. Its granularity is 0 if it removes none."""
    kept = schedule.needed.union(names)
    removed = sum(name not in kept and not is_member(graph, graph[name]) for name in graph.calls)
    granularity = removed and power_of_two_within(removed)
    is_a_guess = tactic in (HALVES, OPERANDS, REMAINDER) and len(graph.calls) <= _TOO_FEW_TO_HALVE
    proposal = Proposal(keep(graph, kept), sentence, is_long_shot=is_a_guess)
    return Move(delta_debugging.STRATEGY.name, granularity, proposal, schedule, tactic.name)
