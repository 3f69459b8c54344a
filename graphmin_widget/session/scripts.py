"""The scripts of one run: previews, those of its checkpoints, a draft, and the final one."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from graphmin_widget.case import neutral_inputs
from graphmin_widget.case.case import Case
from graphmin_widget.case.values import blobs_in
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Checkpoint, Trial
from graphmin_widget.reduce import neutral_values, schedules
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.repro import launchers
from graphmin_widget.repro.repro_data import data_file
from graphmin_widget.repro.script import Recipe
from graphmin_widget.repro.writer import Repro, ReproWriter, with_stand_ins
from graphmin_widget.storage.run_store import RunStore
from graphmin_widget.strategies import shrink_shapes
from graphmin_widget.workers.executor import Executor

# A block with an executor that the calling thread may use. It raises if the run may not be run.
Borrow = Callable[[], contextlib.AbstractContextManager[Executor]]


class Scripts:
    def __init__(
        self, store: RunStore, oracle: Oracle, borrow: Borrow, is_running: Callable[[], bool]
    ) -> None:
        self._is_running = is_running
        self._store, self._state, self._oracle, self._borrow = store, store.state, oracle, borrow
        fresh = partial(launchers.in_new_interpreter, oracle.executor)
        self.writer = ReproWriter(self._recipe, fresh, self._neutralized)
        self._final: Case | None = None  # that the last search ended with
        self._neutral: dict[Case, tuple[Case, Failure]] = {}
        self._drafted: Checkpoint | None = None

    def preview(self, save_as: Path | None = None) -> str:
        point = self._state.best
        point.require_graph()
        # It is wanted at once, so during a run it does not wait for queries.
        neutralize = with_stand_ins if self._is_running() else self._neutralized
        return self.writer.preview(*neutralize(point.case, point.failure), save_as)

    def files(self) -> dict[str, bytes]:
        """The script that the widget shows, and the file of inputs that it reads, if any."""
        script = self._store.folder.repro
        with tempfile.TemporaryDirectory(prefix="graphmin-") as scratch:
            if not (self._state.done and script.is_file()):
                self._store.trust.require_safe()
                self.preview(script := Path(scratch, script.name))
            files = filter(Path.is_file, (script, data_file(script)))
            return {file.name: file.read_bytes() for file in files}

    def save_checkpoint(self, path: Path, point: Checkpoint) -> None:
        self.writer.save_checkpoint(path, point.case, point.failure, self._store.folder.tensors)

    @property
    def draft(self) -> Path | None:
        """Its path, while the search has the same calls and failure as when it was written."""
        then, now = self._drafted, self._state.best
        is_fresh = then and then.case.graph.calls == now.case.graph.calls
        return (
            self._store.folder.repro
            if then and is_fresh and then.failure.is_same_as(now.failure)
            else None
        )

    def save_draft(self, following: Trial) -> None:
        """Writes the script once its calls are minimal and it has only the values that it needs."""
        point, path = self._state.best, self._store.folder.repro
        is_due = following.strategy == shrink_shapes.STRATEGY.name or (
            following.strategy in schedules.OF_INPUTS and not neutral_inputs.to_try(point.case)
        )
        if is_due and following.base is point and not self.draft:
            self._drafted = point
            self.writer.preview(point.case, point.failure, path)

    def save_final(self) -> Repro:
        best, path = self._state.best, self._store.folder.repro
        self._final = best.case
        repro = self.writer.write(
            path, best.failing_line(), launchers.in_worker(self._oracle.executor)
        )
        if data_file(path).name not in repro.text:  # it is an earlier script's
            data_file(path).unlink(missing_ok=True)
        return repro

    def _neutralized(self, case: Case, failure: Failure) -> tuple[Case, Failure]:
        """Only a query can tell whether other inputs give the same failure, or mere rounding."""
        final = self._state.best.case if self._state.done else self._final
        if case is final or not neutral_inputs.to_try(case):  # a search tries every stand-in
            return case, failure
        self._store.trust.tensors.require(blobs_in(case.values))
        if case not in self._neutral:
            with contextlib.suppress(GraphminError), self._borrow() as executor:
                oracle, rate = Oracle(self._oracle.check, executor), self._state.rate_of(failure)
                self._neutral[case] = neutral_values.with_neutral_inputs(
                    case, failure, oracle, rate
                )
        return self._neutral.get(case) or with_stand_ins(case, failure)

    def _recipe(self) -> Recipe:
        check, executor = self._oracle.check, self._oracle.executor
        version = executor.site.torch_version
        return Recipe(check, executor.setup, executor.timeout, self._state.rate, version)
