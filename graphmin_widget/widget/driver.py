"""Carries out the user's commands on one engine thread, so that the notebook stays usable."""

import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.search import Minimizer

_SECONDS_TO_WAIT_ON_CLOSE = 10


@dataclass(frozen=True)
class DriverState:
    commands: int = 0  # how many have arrived
    jobs: int = 1  # queued or under way; the first is to start the minimizer
    running: bool = False
    paused: bool = False
    problem: str = ""
    nothing_fails: bool = False
    strategy: str | None = None  # None leaves the choice to the search
    granularity: int | None = None


class Driver:
    def __init__(self, minimizer: Minimizer, on_change: Callable[[], None]) -> None:
        self.state = DriverState()
        self._minimizer, self._on_change = minimizer, on_change
        self._lock = threading.Lock()
        self._closed = False
        self._jobs = queue.SimpleQueue[Callable[[], object] | None]()
        self._jobs.put(minimizer.start)
        self._thread = threading.Thread(target=self._work, name="graphmin-engine", daemon=True)
        self._unsubscribe = minimizer.subscribe(self._minimizer_changed)

    def start(self) -> None:
        self._thread.start()

    def submit(self, name: str, **arguments: Any) -> None:
        """Take one command from the front end. Returns at once."""
        if name == "choose":
            self._update(commands=+1, problem="", **arguments)
        elif name == "pause":
            self._update(commands=+1, paused=True)
            self._minimizer.pause()
        else:
            jobs: dict[str, Callable[..., object]] = {
                "step": self._step,
                "run": self._run,
                "undo": self._minimizer.undo,
                "move_to": self._minimizer.move_to,
            }
            job = partial(jobs[name], **arguments)
            self._update(commands=+1, jobs=+1, paused=False, problem="", running=name == "run")
            self._jobs.put(job)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._update(paused=True)
        self._jobs.put(None)
        self._minimizer.pause()
        self._minimizer.close()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(_SECONDS_TO_WAIT_ON_CLOSE)
        self._unsubscribe()

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self._closed:
            try:
                job()
            except GraphminError as error:
                self._update(problem=str(error), nothing_fails=isinstance(error, NothingFails))
            except BaseException as error:  # Users' checks run here, and may raise anything.
                self._update(problem=f"The search stopped on {type(error).__name__}: {error}")
            self._update(jobs=-1, running=False)

    def _step(self) -> None:
        while not self.state.paused:
            if self._minimizer.step(self.state.strategy, self.state.granularity):
                return
            if not self._halve():
                return

    def _run(self) -> None:
        while not self.state.paused:
            self._minimizer.run(self.state.strategy, self.state.granularity)
            if not self._halve():
                return

    def _halve(self) -> bool:
        """Go on to a finer granularity now that this one has nothing left, if there is one."""
        state = self.state
        if state.paused or self._minimizer.done:
            return False
        if state.granularity and state.granularity > 1:
            self._update(granularity=state.granularity // 2)
            return True
        if state.strategy or state.granularity:
            self._update(
                granularity=None,
                problem="This choice has nothing left to try. Pick another strategy, or Automatic.",
            )
        return False

    def _minimizer_changed(self) -> None:
        # A Pause that came just before the minimizer began the job found nothing to stop.
        if self.state.paused and threading.current_thread() is self._thread:
            self._minimizer.pause()
        self._on_change()

    def _update(self, commands: int = 0, jobs: int = 0, **changes: Any) -> None:
        """Add to the two counters, and set the other fields."""
        with self._lock:
            old = self.state
            self.state = replace(
                old, commands=old.commands + commands, jobs=old.jobs + jobs, **changes
            )
        self._on_change()
