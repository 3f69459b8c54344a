"""Before a search goes on from a checkpoint that was not seen to fail under today's terms."""

from collections.abc import Callable
from dataclasses import replace

from graphmin_widget.case.digest import digest
from graphmin_widget.errors import NothingFails
from graphmin_widget.search.history import Checkpoint
from graphmin_widget.search.opening import Found, Opening
from graphmin_widget.search.runner import Runner


def is_needed(point: Checkpoint, runner: Runner) -> bool:
    return point.terms != runner.terms or point.case.settings.device != runner.device


def confirmed(
    point: Checkpoint, number: int, runner: Runner, announce: Callable[[str], None]
) -> tuple[Found, Checkpoint]:
    """What fails here, and the checkpoint that it is in: `point`, or else the original.

    `number` is the one that the new checkpoint will have.
    """
    original = point.lineage()[-1]
    try:
        return _confirmed(point, number, runner, announce), point
    except NothingFails:
        if original is point:
            raise
    found = _confirmed(original, number, runner, announce)
    note = f"Checkpoint {point.number} does not fail here, so the search starts from the original."
    return replace(found, notes=(*found.notes, note)), original


def _confirmed(
    point: Checkpoint, number: int, runner: Runner, announce: Callable[[str], None]
) -> Found:
    assert runner.folder
    # A new revision, since the verdicts from before say nothing of this case.
    case = replace(point.case, revision=digest(point.case.revision, number), origin=None)
    was_patched = bool(point.terms and point.terms.patched)
    found = Opening(case.with_tensors_in(runner.folder), runner).find(announce, was_patched)
    if point.confirmed and not found.failure.resembles(point.failure):
        note = f"The run was after {point.failure.title}. Here it fails with {found.failure.title}."
        return replace(found, notes=(*found.notes, note))
    return found
