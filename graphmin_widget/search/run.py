"""A search with its workers, its folder and its watchers."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.case import devices
from graphmin_widget.case.values import blobs_in
from graphmin_widget.errors import GraphminError
from graphmin_widget.search.history import Attempt, Progress, Trial
from graphmin_widget.search.opening import Opening, first_failure
from graphmin_widget.search.result import Result
from graphmin_widget.search.runner import Runner
from graphmin_widget.search.search import Choice, Search
from graphmin_widget.storage.repro import ReproWriter
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.script import Recipe
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.workers.pool import Cancelled


class Run:
    def __init__(self, openings: list[Opening], runner: Runner, folder: RunFolder) -> None:
        self.runner, self.folder = runner, folder
        self.writer = ReproWriter(lambda: Recipe(runner.check, runner.setup, runner.timeout))
        self.search: Search | None = None
        self.listeners: list[Callable[[], None]] = []
        names = dict.fromkeys([*devices.present(), runner.device])
        labelled = tuple((name, devices.label(name)) for name in names)
        self.progress = Progress(devices=labelled, device=runner.device)
        self._openings = openings
        self._failed_start: GraphminError | None = None
        self._work_lock, self._progress_lock = threading.RLock(), threading.Lock()
        self._clock: float | None = None  # when `progress.seconds` was last added to, if at work

    def started(self) -> Search:
        if self.search is None:
            with self.working():
                if self.search is None:
                    self._open()
        assert self.search
        return self.search

    def result(self) -> Result:
        return Result(self.started().best, self.runner.queries, self.folder.path, self.writer)

    @contextlib.contextmanager
    def working(self, running: bool = False) -> Iterator[None]:
        """One piece of work at a time. `Runner.stop` ends it quietly."""
        with self._work_lock:
            self.runner.stopping.clear()
            self._clock = time.monotonic()
            self.publish(running=running, preview=None)
            try:
                with contextlib.suppress(Cancelled):
                    yield
            except BaseException:
                if self.search:  # an interrupt can end the schedule's generator early
                    self.search.replan()
                raise
            finally:
                if self.search:
                    self.search.gate.recall()
                self.publish(running=False, activity="", pending=None)
                self._clock = None

    def step(self, choice: Choice, speculate: bool = False) -> Attempt | None:
        search = self.started()
        trial = search.peek(choice)
        attempt = self.attempt(trial, speculate) if trial else None
        if choice.is_automatic and not self.progress.done:
            with contextlib.suppress(Cancelled):
                if not search.peek(choice):
                    self._finish(search)
        return attempt

    def attempt(self, trial: Trial, speculate: bool = False) -> Attempt:
        """Queries the trial that the search has just offered."""
        search = self.started()
        self.publish(pending=trial, activity=trial.explanation, done=False, script=None)
        attempt = search.judge(speculate)
        if attempt.accepted:
            number, point = sum(a.accepted for a in search.attempts), search.best
            path = self.folder.checkpoint(number, point.case.size.nodes)
            self.writer.save_checkpoint(path, point.case, point.failure, self.folder.tensors)
            self._sweep(search)
        self.publish(pending=None)
        return attempt

    def moved(self) -> None:
        """The search now stands at another checkpoint."""
        self.runner.use_device(self.started().current.case.settings.device)
        self.publish(done=False, script=None)

    def publish(self, **changes: Any) -> None:
        with self._progress_lock:
            now, point = time.monotonic(), self.search.current if self.search else None
            elapsed, self._clock = (now - self._clock, now) if self._clock else (0, None)
            self.progress = replace(
                self.progress,
                original=point.first_with_this_failure() if point else None,
                checkpoint=point,
                queries=self.runner.queries,
                seconds=self.progress.seconds + elapsed,
                device=self.runner.device,
                **changes,
            )
        for listener in list(self.listeners):
            listener()

    def close(self) -> None:
        self.runner.stop()
        with self._work_lock:
            self.runner.close()

    def _open(self) -> None:
        if self._failed_start:
            raise self._failed_start
        try:
            found = first_failure(self._openings, lambda activity: self.publish(activity=activity))
        except BaseException as error:
            self.runner.close()
            if isinstance(error, GraphminError):
                self._failed_start = error
                self.folder.remove_if_unused()
            if isinstance(error, Cancelled):
                raise GraphminError("The run was closed before it had started.") from None
            raise
        self._openings = []  # they hold the user's model
        self.search, folder = (
            Search(found.case, found.failure, self.runner, STRATEGIES),
            self.folder,
        )
        self.publish(notes=found.notes, activity="Saving the graph")
        self.writer.save_checkpoint(folder.original, found.case, found.failure, folder.tensors)

    def _sweep(self, search: Search) -> None:
        """Keeps the tensors of checkpoints, and of the attempts that can still be chased."""
        held = [point.case.values for point in search.checkpoints]
        held += [[attempt.edit.values] for attempt in search.attempts if attempt.verdict == "other"]
        self.folder.keep_only({blob.key for blob in blobs_in(held)})

    def _finish(self, search: Search) -> None:
        self.publish(activity="Checking the script in a new process")
        line = [(point.case, point.failure) for point in search.best.lineage()]
        repro = self.writer.write(self.folder.repro, line, self.runner.script_launcher())
        self.runner.close()
        self._sweep(search)
        notes = tuple(dict.fromkeys([*self.progress.notes, *filter(None, [repro.note])]))
        self.publish(done=True, script=repro.text, notes=notes)
