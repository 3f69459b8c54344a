"""The keywords that a user passes, once they have been checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmin_widget.checks.check import Check
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.storage.run_store import RunStore
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.pool import Setup
from graphmin_widget.workers.site import Here, Site


@dataclass(frozen=True)
class Request:
    """A field that is None takes its value from the model or the opened file."""

    settings: dict[str, Any]  # only those that were given
    device: str | None
    check: Check | None
    workers: Any  # a count, None, or the Dask client that `site` speaks to
    site: Site
    timeout: float | None
    setup: Setup
    run_dir: Path | None
    trust: bool
    strategies: tuple[Strategy, ...]
    dynamic_shapes: Any = None
    calls: tuple[Any, ...] = ()
    unconfined: bool = False
    finding: int | None = None

    def oracle(self, check: Check, device: str, store: RunStore, watched: bool) -> Oracle:
        if self.workers == 0 and check.is_fatal:
            raise ValueError("A crash or a hang would take this process down. Leave out workers=0.")
        workers = 0 if self.workers is None and check.predicate else self.workers
        if self.setup and workers == 0:
            self.setup()
        count = workers if isinstance(self.site, Here) else None
        executor = Executor(count, self.timeout, self.setup, store.folder.tensors, self.site)
        # A function that the user hands to us is meant to be called, with all that it does.
        is_meant = check.predicate or self.setup or callable(self.settings.get("backend"))
        executor.confines = not (self.unconfined or (is_meant and not watched))
        executor.may_run_unconfined = self.unconfined
        executor.use_device(self.device or device)
        return Oracle(check, executor, store.totals)
