"""Queries that ask about a checkpoint, and do not try to shrink it."""

from graphmin_widget.case import devices
from graphmin_widget.case.case import Case
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError
from graphmin_widget.search.history import Checkpoint
from graphmin_widget.search.runner import Runner


def on_device(point: Checkpoint, device: str, runner: Runner) -> tuple[Case, Failure]:
    """The checkpoint on `device`. The runner stays there only if the failure shows."""
    before = runner.device
    runner.use_device(device)
    try:
        outcome = runner.ask(
            runner.query(devices.moved(point.case, device), point.failure, point.case)
        )
        found = outcome.failure
        if found and not outcome.broken and runner.check.verdict(found, point.failure) == "same":
            return outcome.case, found
        what = f"it fails differently there ({found.title})" if found else "the graph passes there"
        raise GraphminError(
            f"The failure does not show on {device}: {what}. Staying on {before}; "
            f'to look for failures on {device}, start a new run with device="{device}".'
        )
    except BaseException:
        runner.use_device(before)
        raise
