"""Confirms that a checkpoint still fails when the torch version, device or check has changed."""

from collections.abc import Callable
from dataclasses import replace

from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import NothingFails
from graphmin_widget.finding import verdict
from graphmin_widget.finding.inquiry import Announce
from graphmin_widget.finding.search import search
from graphmin_widget.finding.suspect import Found, Lead
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.session.rerunning import Reruns, is_same
from graphmin_widget.system.digest import digest


def required(leads: list[Lead], oracle: Oracle, announce: Announce) -> Found:
    """Raises the verdict unless one of `leads` fails."""
    found = search(leads, oracle, announce)
    if not isinstance(found, Found):
        raise verdict.of_model(found)
    return found


def is_needed(point: Checkpoint, oracle: Oracle) -> bool:
    return (
        point.conditions != oracle.conditions
        or point.case.settings.device != oracle.executor.device
    )


def confirmed(
    point: Checkpoint, number: int, oracle: Oracle, announce: Callable[[str], None]
) -> tuple[Found, Checkpoint]:
    """Returns the failure found now, and the checkpoint that shows it: `point` or an earlier one.

    `number` is the number that the new checkpoint will have.
    """
    original = point.lineage()[-1]
    try:
        found = _confirmed(point, number, oracle, announce)
    except NothingFails:
        if original is point:
            raise
        start, what, where = original, "does not fail here", "the original"
    else:
        start = _last_with_the_runs_failure(point, found.failure, oracle, announce)
        if start is point:
            return found, point
        how = "in eager mode" if found.failure.during == "eager" else "unlike the earlier ones"
        what, where = f"fails {how} ({found.failure.title})", f"checkpoint {start.number}"
    found = _confirmed(start, number, oracle, announce)
    note = f"Checkpoint {point.number} {what}, so the search starts from {where}."
    return replace(found, notes=(*found.notes, note)), start


def _last_with_the_runs_failure(
    point: Checkpoint, found: Failure, oracle: Oracle, announce: Callable[[str], None]
) -> Checkpoint:
    """Returns the latest checkpoint that still shows the run's failure.

    One of PyTorch's scripts may have been edited, or its minifier may have drifted to another bug.
    """
    if point.confirmed or not point.parent:
        return point
    announce("Comparing the failure with that of the original")
    line = point.lineage()
    reruns = Reruns(line[::-1], oracle)
    failure = reruns.failure_of_run(point, found)
    if not failure or is_same(found, failure):
        return point
    return next(earlier for earlier in line[1:] if is_same(reruns.shown_by(earlier), failure))


def _confirmed(
    point: Checkpoint, number: int, oracle: Oracle, announce: Callable[[str], None]
) -> Found:
    assert oracle.executor.folder
    # Use a new revision, because earlier verdicts do not apply under the new conditions.
    case = replace(point.case, revision=digest(point.case.revision, number), origin=None)
    was_patched = bool(point.conditions and point.conditions.patched)
    cases = (case.with_tensors_in(oracle.executor.folder),)
    found = required([Lead(oracle.check, cases, may_be_patched=was_patched)], oracle, announce)
    if point.confirmed and not found.failure.resembles(point.failure):
        note = (
            f"The run was shrinking {point.failure.title}. "
            f"Here it fails with {found.failure.title}."
        )
        return replace(found, notes=(*found.notes, note))
    return found
