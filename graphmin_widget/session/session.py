"""A search with its workers, its ledger and its watchers."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.capture.call import Call
from graphmin_widget.capture.user_call import Subject
from graphmin_widget.checks.failure import Failure
from graphmin_widget.diagnose.experiments import Experiments
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import (
    Attempt,
    Checkpoint,
    OtherFailure,
    Progress,
    Rerun,
    Trial,
    other_failures,
)
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.history.state import Explained, Finished
from graphmin_widget.reduce.reducer import Choice, Search
from graphmin_widget.repro.script import Recipe
from graphmin_widget.repro.writer import ReproWriter
from graphmin_widget.session import confirming
from graphmin_widget.session.find_failure import Found, find_failure
from graphmin_widget.session.rerunning import Reruns
from graphmin_widget.storage.run_store import FolderWasDeleted, Ledger, saving
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.workers.executor import Runner
from graphmin_widget.workers.pool import Cancelled


class Run:
    def __init__(
        self, ledger: Ledger, runner: Runner, subjects: list[Subject], caught: Failure | None = None
    ) -> None:
        """`subjects` are where to look for the failure, if the ledger is still empty."""
        self.ledger, self.runner, self.state = ledger, runner, ledger.state
        ledger.writer = ReproWriter(
            lambda: Recipe(
                runner.check,
                runner.setup,
                runner.timeout,
                ledger.state.rate,
                runner.site.torch_version,
            ),
            runner.in_new_interpreter,
        )
        self.search = Search(self.state, ledger.commit, runner, STRATEGIES)
        self.listeners: list[Callable[[], None]] = []
        self._offered, self._interrupted_activity = self._devices(), ""
        self.progress = Progress(devices=self._offered, device=runner.device)
        if runner.cluster:
            runner.cluster.on_wait = self._announce_wait
        self._subjects, self._caught, self._paused_in_start = subjects, caught, False
        self._call: Call | None = None  # to try workarounds on
        self._is_explaining = False
        self._failed_start: GraphminError | None = None
        self._work_lock, self._progress_lock = threading.RLock(), threading.Lock()

    @property
    def history(self) -> list[Attempt]:
        return list(self.state.attempts)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return list(self.state.checkpoints)

    @property
    def other_failures(self) -> list[OtherFailure]:
        point = self.progress.checkpoint
        return other_failures(self.history, point.failure) if point else []

    @property
    def environment(self) -> dict[str, str]:
        return self.ledger.folder.environment() if self.ledger.exists else {}

    def script(self) -> str:
        point = self.state.current
        point.require_graph()
        return self.ledger.writer.preview(point.case, point.failure)

    def start(self) -> bool:
        """False if it was paused meanwhile. The start is carried through, to have a result."""
        if self.state.checkpoints:
            return True
        with self.working():
            if not self.state.checkpoints:
                self._open()
        return not self._paused_in_start

    def pause(self) -> None:
        if self.state.checkpoints:
            self.runner.stop()
        self._paused_in_start = True

    @contextlib.contextmanager
    def working(self, running: bool = False, timed: bool = True) -> Iterator[None]:
        """One piece of work at a time. `Runner.stop` ends it quietly."""
        if timed and self._is_explaining:  # the search does not wait for an explanation
            self.pause()
        with self._work_lock, self.ledger.totals.timing() if timed else contextlib.nullcontext():
            self.runner.stopping.clear()
            self.publish(running=running, preview=None)
            try:
                with contextlib.suppress(Cancelled), saving(self.ledger.folder.path):
                    yield
            except BaseException:
                self.search.replan()  # an interrupt can end the schedule's generator early
                raise
            finally:
                self.search.gate.recall()
                if self.state.done:
                    self.ledger.release()
                self.publish(running=False, activity="", pending=None)

    def take_over(self) -> None:
        """Before any change to the run."""
        self.start()
        self.state.current.require_graph()
        if self.ledger.exists:
            self._claim()

    def get_ready(self) -> None:
        """Before any candidate is run. For work in progress."""
        state, runner = self.state, self.runner
        self.state.current.require_graph()
        self.ledger.permit.to_run()
        if self.progress.absent_device:
            runner.site.checked(runner.device)
        runner.await_site()
        self._claim()
        self.ledger.permit.to_run()  # claiming may have read more
        if confirming.is_needed(state.current, runner):
            number = len(state.checkpoints)
            try:
                found, parent = confirming.confirmed(state.current, number, runner, self._announce)
                self.search.restate(found.case, found.failure, parent, found.notes, found.rate)
            finally:
                self.ledger.drop_if_empty()
            self.publish()

    def step(self, choice: Choice, speculate: bool = False) -> Attempt | None:
        try:
            return self._step(choice, speculate)
        except FolderWasDeleted:
            self.search.replan()
            return self._step(choice, speculate)

    def _step(self, choice: Choice, speculate: bool) -> Attempt | None:
        if self.state.done and choice.is_automatic:
            return None
        self.get_ready()
        trial = self._next(choice)
        attempt = self.attempt(trial, speculate) if trial else None
        if choice.is_automatic and not self.state.done:
            with contextlib.suppress(Cancelled):
                if not self._next(choice):
                    self._finish()
        return attempt

    def attempt(self, trial: Trial, speculate: bool = False) -> Attempt:
        """Queries the trial that the search has just offered."""
        self.publish(pending=trial, activity=trial.explanation)
        attempt = self.search.judge(speculate)
        if attempt.accepted:
            self.ledger.sweep()
        self.publish(pending=None)
        return attempt

    def rerun(self, points: list[Checkpoint], device: str) -> Iterator[Rerun]:
        self.state.current.require_graph()
        self.ledger.permit.to_run()
        with self.runner.on(device):
            judge = Reruns(self.checkpoints, self.runner)
            for point in points:
                self._announce(f"Running checkpoint {point.number} on {device}")
                found = judge.of(point, self.state.rate_of(point.failure))
                reruns = {(r.checkpoint, r.device): r for r in (*self.progress.reruns, found)}
                self.publish(reruns=tuple(reruns.values()))
                yield found

    def explain(self, point: Checkpoint) -> Explanation | None:
        """Ends any run in progress, if there is testing to do. None if it is paused."""
        if point not in self.state.explanations:
            if self.progress.running:
                self.pause()
            with self.working(timed=False):
                point = self._explained(point)
        return self.state.explanations.get(point)

    def refresh(self) -> bool:
        """Takes in what another process has written."""
        is_written = self.ledger.exists and self.ledger.folder.has_another_writer
        has_changed = self.ledger.catch_up() or is_written != self.progress.watching
        if has_changed:
            self.publish(watching=is_written)
        return has_changed

    def publish(self, **changes: Any) -> None:
        state, device, totals = self.state, self.runner.device, self.ledger.totals
        with self._progress_lock:
            point = state.current if state.checkpoints else None
            notes = state.notes + self.ledger.folder.notes + self.runner.recovery.notes
            notes += self.runner.site.notes
            offered = self._devices() if self.runner.cluster else self._offered
            is_present = any(device == name for name, _ in offered)
            self.progress = replace(
                self.progress,
                original=point.first_with_this_failure() if point else None,
                checkpoint=point,
                queries=self.progress.queries if self._is_explaining else totals.queries,
                seconds=totals.seconds,
                pinned=state.pinned,
                notes=notes + (str(state.rate),) * state.rate.is_flaky,
                rate=state.rate,
                explanation=state.explanations.get(point) if point else None,
                done=state.done,
                script=(self.progress.script or self._saved_script()) if state.done else None,
                devices=offered,
                device=device,
                absent_device="" if is_present or device == "meta" else device,
                **changes,
            )
        for listener in list(self.listeners):
            listener()

    def close(self) -> None:
        self.runner.stop()
        with self._work_lock:
            self.runner.close()
            if self.state.checkpoints:
                self.ledger.release()

    def _explained(self, point: Checkpoint) -> Checkpoint:
        """`point`, or the checkpoint that has taken its place on being confirmed here."""
        state, runner, was_current = self.state, self.runner, point is self.state.current
        if point in state.explanations:  # by another thread, meanwhile
            return point
        self.get_ready()
        point = state.current if was_current or not point.confirmed else point
        experiments = Experiments(point, runner, state.rate_of(point.failure), self._announce)
        if state.done:  # a finished run is free for others to open, also meanwhile
            self.ledger.release()
        self._is_explaining = True
        try:
            with self.ledger.totals.uncounted():
                explanation = experiments.explanation(self._call)
        finally:
            self._is_explaining = False
            if state.done:
                runner.close()
        self._claim()
        if state.done:
            self.ledger.sweep()
        self.ledger.commit(Explained(point.number, explanation))
        return point

    def _next(self, choice: Choice) -> Trial | None:
        """Before the end, sees whether a flaky failure has misled the search."""
        trial = self.search.peek(choice)
        if trial or not choice.is_automatic or self.state.measured is self.state.current:
            return trial
        self._announce("Checking that it fails every time")
        self.search.measure()
        return self.search.peek(choice)

    def _claim(self) -> None:
        if self.ledger.mend(self.runner.device):
            self.search.replan()
        if not self.ledger.folder.is_claimed:
            self.ledger.claim(self.runner.device)
            self.search.replan()  # another writer may have been at work
            self.publish(watching=False)

    def _announce(self, activity: str) -> None:
        self.publish(activity=activity)

    def _announce_wait(self, activity: str) -> None:
        """An empty `activity` ends the wait."""
        if activity:
            self._interrupted_activity = self.progress.activity
        self._announce(activity or self._interrupted_activity)

    def _devices(self) -> tuple[tuple[str, str], ...]:
        site, device = self.runner.site, self.runner.device
        offered = dict(site.offered())
        if site.full_name(device):
            offered.setdefault(device, device)
        return tuple(offered.items())

    def _open(self) -> None:
        if self._failed_start:
            raise self._failed_start
        try:
            self.runner.await_site()
            found = find_failure(self._subjects, self.runner, self._announce, self._caught)
            if not isinstance(found, Found):
                raise found.error()
            self.search.restate(found.case, found.failure, None, found.notes, found.rate)
        except BaseException as error:
            self.runner.close()
            if isinstance(error, Cancelled):
                error = GraphminError("The run was closed before it had started.")
            if isinstance(error, GraphminError):
                self._failed_start = error
                self.ledger.release()
            raise error from error.__cause__
        self._subjects, self._call = [], found.call

    def _saved_script(self) -> str | None:
        with contextlib.suppress(OSError):
            return self.ledger.folder.repro.read_text(encoding="utf-8", errors="replace")
        return None

    def _finish(self) -> None:
        self._announce("Checking the script in a new process")
        ledger, line = self.ledger, self.state.best.failing_line()
        repro = ledger.writer.write(ledger.folder.repro, line, self.runner.script_launcher())
        self.runner.close()
        ledger.sweep()
        ledger.commit(Finished(tuple(filter(None, [repro.note]))))
        self.publish()
