"""The public face of a search: starting, stepping, running and undoing, from any thread."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case import devices
from graphmin_widget.checks.check import Check, Predicate
from graphmin_widget.errors import GraphminError
from graphmin_widget.search import by_hand, probing
from graphmin_widget.search.history import (
    Attempt,
    Checkpoint,
    OtherFailure,
    Progress,
    Trial,
    other_failures,
)
from graphmin_widget.search.opening import Opening
from graphmin_widget.search.result import Result
from graphmin_widget.search.run import Run
from graphmin_widget.search.runner import Runner
from graphmin_widget.search.search import Choice, Search
from graphmin_widget.sources.call import call_of
from graphmin_widget.sources.caught import Caught
from graphmin_widget.storage.run_folder import RunFolder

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
        given = {name: value for name, value in given.items() if value is not _AS_COMPILED}
        calls = model.calls if isinstance(model, Caught) else [call_of(model, inputs, kwargs)]
        calls = [call.with_settings(given) for call in calls]
        device = devices.checked(device or calls[0].settings.device)

        folder = RunFolder.create(None if run_dir is None else Path(run_dir))
        runner = Runner(check, workers, timeout, setup, folder.tensors)
        runner.use_device(device)
        with folder.removed_on_error():
            self._run = Run([Opening(call, runner, device) for call in calls], runner, folder)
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
    def progress(self) -> Progress:
        """Where the run stands. Reading it never waits."""
        return self._run.progress

    @property
    def history(self) -> list[Attempt]:
        """The attempts, in order."""
        return list(self._run.search.attempts) if self._run.search else []

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """By number; 0 is the graph as captured."""
        return list(self._run.search.checkpoints) if self._run.search else []

    @property
    def other_failures(self) -> list[OtherFailure]:
        """The failures met on the way that are not being chased, once each."""
        point = self.progress.checkpoint
        return other_failures(self.history, point.failure) if point else []

    @property
    def done(self) -> bool:
        """True once no single edit of any strategy keeps the failure."""
        return self.progress.done

    @property
    def result(self) -> Result:
        """The smallest failing case so far."""
        return self._run.result()

    def start(self) -> None:
        self._run.started()

    def step(self, strategy: str | None = None, granularity: int | None = None) -> Attempt | None:
        """Tries one candidate. Returns None if this choice has none left, or on `pause`."""
        choice, run = Choice.of(strategy, granularity), self._run
        run.started()
        with run.working():
            return run.step(choice)
        return None

    def run(
        self,
        strategy: str | None = None,
        granularity: int | None = None,
        *,
        until_success: bool = False,
    ) -> Result:
        """Steps until this choice has no candidate left, or until `pause`."""
        choice, run = Choice.of(strategy, granularity), self._run
        run.started()
        with run.working(running=True):
            while attempt := run.step(choice, speculate=True):
                is_over = self.done or (until_success and attempt.accepted)
                if is_over or run.runner.stopping.wait(self.progress.delay):
                    break
        return self.result

    def preview(self, strategy: str | None = None, granularity: int | None = None) -> Trial | None:
        """The candidate that `step` would try."""
        choice, search = Choice.of(strategy, granularity), self._run.started()
        with self._run.working():
            self._run.publish(preview=search.peek(choice))
        return self.progress.preview

    def try_removing(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph without these nodes. Returns None only on `pause`."""
        return self._try(by_hand.removing, names)

    def try_keeping(self, names: Iterable[str]) -> Attempt | None:
        """Tries the graph with only these nodes. Returns None only on `pause`."""
        return self._try(by_hand.keeping, names)

    def pin(self, names: Iterable[str]) -> None:
        """No candidate will remove these nodes."""
        search = self._run.started()
        search.pinned |= by_hand.known(search.current.case.graph, names)
        self._run.publish(pinned=search.pinned, preview=None)

    def unpin(self, names: Iterable[str]) -> None:
        search = self._run.started()
        search.pinned -= {names} if isinstance(names, str) else set(names)
        self._run.publish(pinned=search.pinned, preview=None, done=False, script=None)

    def set_delay(self, seconds: float) -> None:
        """Waits this long between the attempts of a run, for an audience to follow."""
        self._run.publish(delay=max(float(seconds), 0))

    def pause(self) -> None:
        """Ends a run, from any thread, and cancels the query in flight."""
        if self._run.search:
            self._run.runner.stop()

    def undo(self) -> bool:
        """Goes back one checkpoint, if there is one. The history keeps everything."""
        with self._interrupting() as search:
            if parent := search.current.parent:
                search.go_to(parent)
        return parent is not None

    def continue_from(self, number: int) -> None:
        """Goes to any checkpoint. The history keeps everything."""
        with self._interrupting() as search:
            if number not in range(len(search.checkpoints)):
                last = len(search.checkpoints) - 1
                raise GraphminError(f"There is no checkpoint {number}. Pass one from 0 to {last}.")
            search.go_to(search.checkpoints[number])

    def chase(self, attempt: Attempt) -> None:
        """Goes on from the attempt's candidate, after the failure that it showed."""
        with self._interrupting() as search:
            self._run.publish(activity="Confirming the other failure")
            search.restate(*probing.other_failure(attempt, self._run.runner), attempt.base)

    def move_to(self, device: str | torch.device) -> None:
        """Runs candidates on `device` from now on, if the failure shows there."""
        name, runner = devices.checked(device), self._run.runner
        with self._interrupting() as search:
            if name != runner.device:
                self._run.publish(activity=f"Checking that it fails on {name}")
                search.restate(*probing.on_device(search.current, name, runner), search.current)

    def script(self) -> str:
        """The current checkpoint as a script, which has not been run."""
        point = self._run.started().current
        return self._run.writer.preview(point.case, point.failure)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls `listener` whenever `progress` changes. Returns the function that ends that."""
        listeners = self._run.listeners
        listeners.append(listener)
        return lambda: listeners.remove(listener) if listener in listeners else None

    def close(self) -> None:
        """Stops the workers. They start again if there is more to do."""
        self._run.close()

    def __repr__(self) -> str:
        if not (point := self.progress.checkpoint):
            return "<Minimizer>"
        return f"<Minimizer {point.failure.title}: {point.case.size.nodes} nodes>"

    def _try(self, make: by_hand.MakeMove, names: Iterable[str]) -> Attempt | None:
        with self._interrupting() as search:
            graph = search.current.case.graph
            move = make(graph, by_hand.known(graph, names), search.pinned)
            return self._run.attempt(search.offer(move))
        return None

    @contextlib.contextmanager
    def _interrupting(self) -> Iterator[Search]:
        """For work that ends a run in progress, and may move to another checkpoint."""
        search = self._run.started()
        self.pause()
        with self._run.working():
            before = search.current
            yield search
            if search.current is not before:
                self._run.moved()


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
