"""Queries that learn more about a checkpoint without trying to shrink it."""

from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.moving import moved_to
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.reduce import flakiness
from graphmin_widget.reduce.oracle import Oracle


def other_failure(attempt: Attempt, oracle: Oracle) -> tuple[Case, Failure]:
    """Reruns the attempt's candidate, and returns it with its failure. Raises if that is gone."""
    if attempt.failure is None or attempt.verdict == "invalid":
        raise GraphminError("That attempt has no failure to chase. Pick one from other_failures.")
    candidate = attempt.candidate()
    outcome = oracle.ask(oracle.query(candidate, attempt.failure, attempt.base.case))
    case, found = replace(outcome.case, origin=candidate.origin), outcome.failure
    if not (found and found.is_same_as(attempt.failure)):
        raise GraphminError(f"{attempt.failure.title} did not show this time. Try it again.")
    return case, found


def on_device(point: Checkpoint, device: str, oracle: Oracle, rate: Rate) -> tuple[Case, Failure]:
    """Returns the case and its failure on `device`. Raises unless it fails the same way there."""
    with oracle.executor.on(device):
        query = oracle.query(moved_to(point.case, device), point.failure, point.case)
        outcome = flakiness.insisting(oracle, query, rate)
    found = outcome.failure
    if found and query.verdict(outcome) == "same":
        return outcome.case, found
    what = f"it fails differently there ({found.title})" if found else "the graph passes there"
    raise GraphminError(
        f"The failure does not show on {device}: {what}. Staying on {oracle.executor.device}; "
        f'to look for failures on {device}, start a new run with device="{device}".'
    )
