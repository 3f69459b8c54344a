"""Turns imported files into the events of a run whose failure is not yet confirmed."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.failure import Failure, shortened
from graphmin_widget.history.attempts import Attempt, Checkpoint, removed_between
from graphmin_widget.history.state import Event, Reached, Tried
from graphmin_widget.importers.reading import Reading, Step
from graphmin_widget.strategies import STRATEGIES

_NO_CASE = Case(Graph((), ()), {}, Settings())
_NOT_RUN = Failure("exception", "This graph has not been run here yet.", "Not run yet")
_TITLES = {strategy.name: strategy.title for strategy in STRATEGIES}


def events_of(reading: Reading) -> Iterator[Event]:
    first, *others = reading.steps
    point = _checkpoint(first, None)
    yield Reached(point, reading.notes)
    for number, step in enumerate(others, 1):
        base, made = point, _checkpoint(step, point)
        yield Tried(_attempt(number, step, base, made), None, made if step.kept else None)
        point = made if step.kept else point


def _checkpoint(step: Step, parent: Checkpoint | None) -> Checkpoint:
    if step.error:
        title = step.error.partition("\n")[0].partition(":")[0][:80]
        failure = Failure("exception", shortened(step.error), title)
    else:
        failure = parent.failure if parent and not step.case else _NOT_RUN
    number, stated = parent.number + 1 if parent else 0, None if step.case else step.nodes
    return Checkpoint(number, step.case or _NO_CASE, failure, parent, None, step.label, stated)


def _attempt(number: int, step: Step, base: Checkpoint, made: Checkpoint) -> Attempt:
    removed = removed_between(base.case.graph, made.case.graph)
    how = _TITLES.get(step.strategy, step.strategy)
    return Attempt(
        strategy=step.strategy or "pytorch",
        granularity=step.granularity,
        explanation=f"{how or 'Saved'} by PyTorch's minifier ({step.label}).",
        removed=removed,
        new_inputs=tuple(name for name in removed if name in made.case.graph),
        size=made.size,
        base=base,
        edit=Edit.between(base.case, made.case),
        number=number,
        verdict="same" if step.kept else "other" if step.error else "passes",
        accepted=step.kept,
        failure=made.failure if step.kept or step.error else None,
        seconds=0.0,
        output="",
    )
