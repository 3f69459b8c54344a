"""The public face of a search: starting, stepping, running and undoing, from any thread."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case import devices
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.errors import GraphminError
from graphmin_widget.search import probing
from graphmin_widget.search.history import Attempt, Progress
from graphmin_widget.search.opening import Opening
from graphmin_widget.search.result import Result
from graphmin_widget.search.runner import Runner
from graphmin_widget.search.search import Choice, Search
from graphmin_widget.sources.call import call_of
from graphmin_widget.sources.caught import Caught
from graphmin_widget.storage.repro import ReproWriter
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.script import Recipe
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.workers.pool import Cancelled

_AS_COMPILED: Any = object()


class Minimizer:
    """Captures `model`, confirms that it fails, and shrinks it one candidate at a time.

    `inputs` is a tuple of arguments, a dict of keyword arguments, or one tensor. `backend`,
    `options`, `mode` and `dynamic` are those of `torch.compile`, and default to what the model was
    compiled with. The other keywords are described in docs/api.md.
    """

    _starts_itself = True

    def __init__(
        self,
        model: Any,
        inputs: Any = None,
        *,
        kwargs: Mapping[str, Any] | None = None,
        backend: str | Callable[..., Any] | None = _AS_COMPILED,
        options: dict[str, Any] | None = _AS_COMPILED,
        mode: str | None = _AS_COMPILED,
        dynamic: bool | None = _AS_COMPILED,
        backward: bool = _AS_COMPILED,
        device: str | torch.device | None = None,
        check: str | Check | Predicate = "auto",
        workers: int | None = None,
        timeout: float | None = None,
        setup: Callable[[], Any] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        given = {
            "backend": backend,
            "options": options,
            "mode": mode,
            "dynamic": dynamic,
            "backward": backward,
        }
        check = Check.of(check)
        workers = _checked_workers(workers, check, timeout)
        if setup and workers == 0:
            setup()
        call = model.call if isinstance(model, Caught) else call_of(model, inputs, kwargs)
        call = call.with_settings({k: v for k, v in given.items() if v is not _AS_COMPILED})
        device = devices.checked(device or call.settings.device)

        self._folder = RunFolder.create(None if run_dir is None else Path(run_dir))
        self._runner = Runner(check, workers, timeout, setup, self._folder.tensors)
        self._runner.use_device(device)
        self._writer = ReproWriter(lambda: Recipe(check, setup, self._runner.timeout))
        self._lock = threading.RLock()
        self._listeners: list[Callable[[], None]] = []
        self._search: Search | None = None
        self._failed_start: GraphminError | None = None
        names = dict.fromkeys([*devices.present(), device])
        self.progress = Progress(devices=tuple((n, devices.label(n)) for n in names), device=device)
        with self._folder.removed_on_error():
            self._opening: Opening | None = Opening(call, self._runner, device)
        if self._starts_itself:
            self.start()

    @classmethod
    def unstarted(cls, *args: Any, **keywords: Any) -> "Minimizer":
        """For callers that show the start as it happens."""
        minimizer = cls.__new__(cls)
        minimizer._starts_itself = False
        cls.__init__(minimizer, *args, **keywords)
        return minimizer

    @property
    def history(self) -> list[Attempt]:
        """The attempts, in order."""
        return list(self._search.attempts) if self._search else []

    @property
    def done(self) -> bool:
        """True once no single edit of any strategy keeps the failure."""
        return self.progress.done

    @property
    def result(self) -> Result:
        """The smallest failing case so far."""
        best = self._started().best
        return Result(best, self._runner.queries, self._folder.path, self._writer)

    def start(self) -> None:
        self._started()

    def step(self, strategy: str | None = None, granularity: int | None = None) -> Attempt | None:
        """Tries one candidate. Returns None if this choice has none left, or on `pause`."""
        choice = Choice.of(strategy, granularity)
        self._started()
        with self._working(), contextlib.suppress(Cancelled):
            return self._step(choice, speculate=False)
        return None

    def run(self, strategy: str | None = None, granularity: int | None = None) -> Result:
        """Steps until this choice has no candidate left, or until `pause`."""
        choice = Choice.of(strategy, granularity)
        self._started()
        with self._working(running=True), contextlib.suppress(Cancelled):
            while not self._runner.stopping.is_set() and self._step(choice, speculate=True):
                pass
        return self.result

    def pause(self) -> None:
        """Ends a run, from any thread, and cancels the query in flight."""
        if self._search:
            self._runner.stop()

    def undo(self) -> bool:
        """Goes back one checkpoint, if there is one. The history keeps everything."""
        search = self._started()
        self.pause()
        with self._working():
            if parent := search.current.parent:
                search.go_to(parent)
                self._runner.use_device(parent.case.settings.device)
                self._publish(done=False, script=None)
            return parent is not None

    def move_to(self, device: str | torch.device) -> None:
        """Runs candidates on `device` from now on, if the failure shows there."""
        search, name = self._started(), devices.checked(device)
        self.pause()
        with self._working(), contextlib.suppress(Cancelled):
            if name != self._runner.device:
                self._publish(activity=f"Checking that it fails on {name}")
                search.restate(*probing.on_device(search.current, name, self._runner))
                self._publish(done=False, script=None)

    def script(self) -> str:
        """The current checkpoint as a script, which has not been run."""
        point = self._started().current
        return self._writer.preview(point.case, point.failure)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls `listener` whenever `progress` changes. Returns the function that ends that."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    def close(self) -> None:
        """Stops the workers. They start again if there is more to do."""
        self._runner.stop()
        with self._lock:
            self._runner.close()

    def __repr__(self) -> str:
        point = self.progress.checkpoint
        return (
            f"<Minimizer {point.failure.title}: {point.case.size.nodes} nodes>"
            if point
            else "<Minimizer>"
        )

    def _started(self) -> Search:
        if self._search is None:
            with self._working():
                if self._failed_start:
                    raise self._failed_start
                self._search = self._search or self._open()
        return self._search

    def _open(self) -> Search:
        assert self._opening
        try:
            found = self._opening.find(lambda activity: self._publish(activity=activity))
        except BaseException as error:
            self._runner.close()
            if isinstance(error, GraphminError):
                self._failed_start = error
                self._folder.remove_if_unused()
            if isinstance(error, Cancelled):
                raise GraphminError("The run was closed before it had started.") from None
            raise
        self._opening = None
        self._writer.save_checkpoint(
            self._folder.original, found.case, found.failure, self._folder.tensors
        )
        self.progress = replace(self.progress, notes=found.notes)
        return Search(found.case, found.failure, self._runner, STRATEGIES)

    def _step(self, choice: Choice, speculate: bool) -> Attempt | None:
        search = self._started()
        attempt = None
        if trial := search.peek(choice):
            self._publish(pending=trial, activity=trial.explanation, done=False, script=None)
            attempt = search.step(choice, speculate)
            if attempt and attempt.accepted:
                self._save_checkpoint(search)
            self._publish(pending=None)
        if choice.is_automatic and not self.done:
            with contextlib.suppress(Cancelled):
                if not search.peek(choice):
                    self._finish(search)
        return attempt

    def _save_checkpoint(self, search: Search) -> None:
        point, folder = search.best, self._folder
        number = sum(attempt.accepted for attempt in search.attempts)
        path = folder.checkpoint(number, point.case.size.nodes)
        self._writer.save_checkpoint(path, point.case, point.failure, folder.tensors)

    def _finish(self, search: Search) -> None:
        self._publish(activity="Checking the script in a new process")
        self._folder.keep_only(
            {blob.key for point in search.checkpoints for blob in point.case.blobs}
        )
        line = [(point.case, point.failure) for point in search.best.lineage()]
        repro = self._writer.write(self._folder.repro, line, self._runner.script_launcher())
        self._runner.close()
        notes = tuple(dict.fromkeys([*self.progress.notes, *filter(None, [repro.note])]))
        self._publish(done=True, script=repro.text, notes=notes)

    @contextlib.contextmanager
    def _working(self, running: bool = False) -> Iterator[None]:
        with self._lock:
            self._runner.stopping.clear()
            self._clock = time.monotonic()
            self._publish(running=running)
            try:
                yield
            finally:
                if self._search:
                    self._search.gate.recall()
                self._publish(running=False, activity="", pending=None)

    def _publish(self, **changes: Any) -> None:
        now, search = time.monotonic(), self._search
        self.progress = replace(
            self.progress,
            original=search.original if search else None,
            checkpoint=search.current if search else None,
            queries=self._runner.queries,
            seconds=self.progress.seconds + now - self._clock,
            device=self._runner.device,
            **changes,
        )
        self._clock = now
        for listener in list(self._listeners):
            listener()


def _checked_workers(workers: int | None, check: Check, timeout: float | None) -> int | None:
    if workers is not None and (type(workers) is not int or workers < 0):
        raise ValueError(
            f"workers is {workers!r}. Pass a number of processes, or 0 to run in this one."
        )
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout is {timeout!r}. Pass a positive number of seconds.")
    if workers == 0 and set(check.kinds) <= {"crash", "hang"}:
        raise ValueError("A crash or a hang would take this process down. Leave out workers=0.")
    return 0 if workers is None and check.predicate else workers
