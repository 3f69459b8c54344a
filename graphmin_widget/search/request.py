"""The keywords that a user passes, checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmin_widget.checks.check import Check
from graphmin_widget.search.history import Totals
from graphmin_widget.search.runner import Runner
from graphmin_widget.workers.pool import Setup


@dataclass(frozen=True)
class Request:
    """None leaves a choice to the model or the file."""

    settings: dict[str, Any]  # only those that were given
    device: str | None
    check: Check | None
    workers: int | None
    timeout: float | None
    setup: Setup
    run_dir: Path | None
    trust: bool

    def __post_init__(self) -> None:
        workers, timeout = self.workers, self.timeout
        if workers is not None and (type(workers) is not int or workers < 0):
            raise ValueError(
                f"workers is {workers!r}. Pass a number of processes, or 0 to run in this one."
            )
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout is {timeout!r}. Pass a positive number of seconds.")

    def runner(self, check: Check, device: str, tensors: Path, totals: Totals) -> Runner:
        if self.workers == 0 and set(check.kinds) <= {"crash", "hang"}:
            raise ValueError("A crash or a hang would take this process down. Leave out workers=0.")
        workers = 0 if self.workers is None and check.predicate else self.workers
        if self.setup and workers == 0:
            self.setup()
        runner = Runner(check, workers, self.timeout, self.setup, tensors, totals)
        runner.use_device(self.device or device)
        return runner
