"""Carries out commands on one run, one at a time and from any thread."""

import contextlib
import weakref
from collections.abc import Callable, Iterator

from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.case.whole_script import has_backend
from graphmin_widget.diagnose.experiments import Experiments
from graphmin_widget.errors import GraphminError, Unconfined
from graphmin_widget.finding.inquiry import Announce
from graphmin_widget.finding.suspect import Found
from graphmin_widget.history.attempts import (
    Attempt,
    Checkpoint,
    OtherFailure,
    Rerun,
    Trial,
    other_failures,
)
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.history.state import Explained, Finished, Located
from graphmin_widget.history.watched import Watched
from graphmin_widget.reduce import by_hand, probes
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.reduce.reducer import Choice, Reducer
from graphmin_widget.session import confirming, recheck
from graphmin_widget.session.commands import Command, Commands
from graphmin_widget.session.program import Program
from graphmin_widget.session.progress import Progress, Publisher
from graphmin_widget.session.rerunning import Reruns
from graphmin_widget.session.scripts import Scripts
from graphmin_widget.storage.run_store import RunStore, saving
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.pool import Cancelled

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


class Session:
    def __init__(
        self,
        store: RunStore,
        oracle: Oracle,
        own_strategies: tuple[Strategy, ...],
        find: Callable[[Oracle, Announce], Found] | None = None,
        program: Program | None = None,
    ) -> None:
        """If the store is empty, `start` calls `find` for the failure to shrink."""
        self.store, self.state, self.oracle = store, store.state, oracle
        self.executor = executor = oracle.executor
        self.commands = Commands(executor.cancel_if_stopping)
        self.publisher = Publisher(store, executor, own_strategies, program)
        self.scripts = Scripts(store, oracle, self._spare_executor, lambda: self.progress.running)
        store.write_script = self.scripts.save_checkpoint
        self._reducer = Reducer(store.state, store.append, oracle, STRATEGIES, own_strategies)
        self._publish, self._announce = self.publisher.publish, self.publisher.announce
        self._find, self.program = find, program
        self._failed_start: GraphminError | None = None
        self._call: UserCall | None = None  # to try workarounds on
        self._is_explaining = False
        # Makes the session of another finding of the program.
        self.of_finding: Callable[[int], Session] | None = None
        _sessions.add(self)

    @property
    def progress(self) -> Progress:
        return self.publisher.progress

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
        return self.store.folder.environment() if self.store.exists else {}

    def start(self) -> None:
        """Finds the failure. A pause does not stop this, so that there is always a result."""
        if not self.state.checkpoints:
            with self.commands.carrying_out(Command()), self._working():
                if not self.state.checkpoints:
                    self._find_failure()

    def step(self, choice: Choice) -> Attempt | None:
        with self._command() as command:
            return None if command.is_stopped else self._step(choice, speculate=False)
        return None

    def run(self, choice: Choice, until_success: bool) -> None:
        with self._command(running=True) as command:
            while not command.is_stopped and (attempt := self._step(choice, speculate=True)):
                if self.state.done or (until_success and attempt.accepted):
                    break
                command.stopping.wait(self.progress.delay)

    def preview(self, choice: Choice) -> Trial | None:
        with self._command():
            self._prepare_to_query()
            self._publish(preview=self._reducer.peek(choice))
        return self.progress.preview

    def try_by_hand(self, make: by_hand.MakeMove, names: frozenset[str]) -> Attempt | None:
        with self._changing():
            self._prepare_to_query()
            graph = self.state.current.case.graph
            move = make(graph, by_hand.known(graph, names), self.state.pinned)
            return self._attempt(self._reducer.offer(move), speculate=False)
        return None

    def pin(self, added: frozenset[str], removed: frozenset[str]) -> None:
        """Changes the pins without waiting. A run in progress sees them at its next step."""
        self._prepare_to_change()
        by_hand.known(self.state.current.case.graph, added)
        self._reducer.pin_only((self.state.pinned | added) - removed)
        self._publish(preview=None)

    def undo(self) -> bool:
        with self._changing():
            if previous := self.state.previous:
                self._go_to(previous)
        return previous is not None

    def continue_from(self, number: int) -> None:
        with self._changing():
            self._go_to(self.state.checkpoint(number))

    def chase(self, attempt: Attempt) -> None:
        executor = self.executor
        with self._changing():
            self._prepare_to_query()
            self._announce("Confirming the other failure")
            with executor.on(executor.site.checked(attempt.base.case.settings.device)):
                self._reducer.restate(*recheck.other_failure(attempt, self.oracle), attempt.base)
            executor.use_device(self.state.current.case.settings.device)

    def move_to(self, device: str) -> None:
        with self._changing():
            point = self.state.current
            if not point.case.graph.has_values and device != self.executor.device:
                raise GraphminError("Python source names its own devices, so it cannot be moved.")
            # An unconfirmed checkpoint needs no check here: it is confirmed before the search
            # continues.
            is_unsure = self.progress.absent_device or confirming.is_needed(point, self.oracle)
            if device != self.executor.device and not is_unsure:
                self._prepare_to_query()
                self._announce(f"Checking that it fails on {device}")
                moved = recheck.on_device(point, device, self.oracle, self.state.rate)
                self._reducer.restate(*moved, point)
            self.executor.use_device(device)

    def rerun(self, numbers: list[int] | None, device: str) -> list[Rerun]:
        self.start()
        points = self.checkpoints if numbers is None else list(map(self.state.checkpoint, numbers))
        found: list[Rerun] = []
        with self._command(interrupts=True, timed=False):
            self._rerun(points, device, found.append)
        return found

    def compare_devices(self) -> list[Rerun]:
        found: list[Rerun] = []
        with self._command(interrupts=True, timed=False):
            point = self.state.current
            others = (rerun for rerun in self.progress.reruns if rerun.checkpoint != point.number)
            self._publish(reruns=tuple(others))
            for device, _ in self.progress.devices:
                self._rerun([point], device, found.append)
        return found

    def explain(self, point: Checkpoint | None = None) -> Explanation | None:
        """Explains the current checkpoint by default. Returns None if it is paused."""
        self.start()
        point = point or self.state.current
        if point not in self.state.explanations:
            with self._command(interrupts=self.progress.running, timed=False):
                point = self._run_experiments(point)
        return self.state.explanations.get(point)

    def locate(self, number: int | None = None) -> None:
        """Compares each value of a checkpoint with eager mode, by default the current one's."""
        with self._command(timed=False):
            point = self.state.current if number is None else self.state.checkpoint(number)
            if point.can_be_located and point.number not in self.state.node_errors:
                self._prepare_to_query()
                self._announce("Comparing each value with eager mode")
                with self.store.totals.uncounted():
                    errors = probes.errors_by_node(point.case, self.oracle)
                self.store.append(Located(point.number, errors))

    def take_over(self) -> None:
        """Unlocks the run if another session in this process holds it, and is idle."""
        for other in [each for each in _sessions if each is not self]:
            if other.store.folder.path == self.store.folder.path and not other.commands.active:
                other.close()
        self.refresh()

    def save_explanation(self, point: Checkpoint, explanation: Explanation) -> None:
        with self._command(timed=False):
            self._claim()
            self.store.append(Explained(point.number, explanation))

    def refresh(self) -> bool:
        """Reads what another process has written. Returns True if anything changed."""
        is_written = self.store.exists and self.store.folder.has_another_writer
        has_changed = self.store.catch_up() or is_written != self.progress.watching
        if self.program and not self.program.state.verdict and not self.state.watched:
            has_changed |= self.program.refresh()
        if has_changed:
            self._publish(watching=is_written)
        return has_changed

    def close(self) -> None:
        self.commands.interrupt()
        with self.commands.in_turn():
            self.executor.close()
            if self.state.checkpoints or self.program:
                self.store.release()

    # Ordering commands.

    @contextlib.contextmanager
    def _command(
        self, interrupts: bool = False, running: bool = False, timed: bool = True
    ) -> Iterator[Command]:
        """Starts the run if needed, and waits for the lock. A pause ends the block silently."""
        with self.commands.carrying_out() as command:
            self.start()
            if interrupts or (timed and self._is_explaining):  # a search interrupts an explanation
                self.commands.interrupt(but=command)
            with self._working(running, timed):
                yield command

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Wraps a command that changes the search's state. It first stops any run in progress."""
        with self._command(interrupts=True):
            self._prepare_to_change()
            yield

    @contextlib.contextmanager
    def _working(self, running: bool = False, timed: bool = True) -> Iterator[None]:
        with (
            self.commands.in_turn() as command,
            self.store.totals.timing() if timed else contextlib.nullcontext(),
            self.executor.stopped_by(command.stopping),
        ):
            try:
                self._publish(running=running, preview=None)
                with contextlib.suppress(Cancelled), saving(self.store.folder.path):
                    yield
            except BaseException:
                self._reducer.replan()  # an interrupt can end the schedule's generator early
                raise
            finally:
                self._reducer.cancel_queries_ahead()
                if self.state.done:
                    self.store.release()
                self._publish(running=False, activity="", pending=None)

    @contextlib.contextmanager
    def _spare_executor(self) -> Iterator[Executor]:
        """For queries that must not disturb a search."""
        self._require_runnable()
        if self.executor.pool.isolated:
            with contextlib.closing(self.executor.beside()) as executor:
                yield executor
        elif self.progress.running:
            raise GraphminError("The search is using this process.")
        else:
            with self._command(timed=False):
                yield self.executor

    # The work itself.

    def _find_failure(self) -> None:
        if self._failed_start:
            raise self._failed_start
        try:
            self.executor.await_site()
            self._claim()
            self._record_site()
            if self.state.checkpoints:  # another process has found it meanwhile
                return
            assert self._find
            found = self._find(self.oracle, self._announce)
            self._begin_with(found, None, self.program.watched(found) if self.program else None)
        except BaseException as error:
            self.executor.close()
            if isinstance(error, Cancelled):
                error = GraphminError("The run was closed before it had started.")
            if isinstance(error, GraphminError):
                self._failed_start = error if self.store.folder.is_claimed else None
                self.store.release()
            raise error from error.__cause__
        self._find, self._call = None, found.lead.call

    def _begin_with(
        self, found: Found, parent: Checkpoint | None, watched: Watched | None = None
    ) -> None:
        """The check that was asked for stays if it can, since it sees the other failures too."""
        check, failure = self.oracle.check, found.failure
        if found.check.same_draws or failure.kind == "missing_error" or not check.wants(failure):
            self.oracle.check = found.check
        self.executor.settle(found.place)
        self._reducer.restate(found.case, failure, parent, found.notes, found.rate, watched)

    def _prepare_to_change(self) -> None:
        """Locks the run's folder. Call this before any change to the run."""
        self.start()
        self.state.current.require_graph()
        if self.store.exists:
            self._claim()

    def _claim(self) -> None:
        if self.store.claim(self.executor.device):
            self._reducer.replan()  # another writer may have been at work
            self._publish(watching=False)

    def _record_site(self) -> None:
        """A run begins in the environment of its workers, which a cluster tells us only late."""
        folder, theirs = self.store.folder, self.executor.site.environment
        if theirs and not folder.has_records:
            folder.write_header({**folder.environment(), **theirs})

    def _require_runnable(self) -> None:
        self.state.current.require_graph()
        self.store.trust.require_runnable()
        if self.program:
            self.program.prepare_workers()
        if not self.state.current.case.graph.has_values:
            try:
                self.executor.settle("confined")
            except Unconfined as error:
                raise GraphminError(f"This run shrinks Python, but {error}.") from None

    def _prepare_to_query(self) -> None:
        """Checks trust and the device, and confirms the failure. Call this before any candidate."""
        state, executor = self.state, self.executor
        self._require_runnable()
        if self.progress.absent_device:
            executor.site.checked(executor.device)
        if not (state.current.case.graph.has_values or has_backend(state.current.case.graph)):
            executor.expect_hangs()
        executor.await_site()
        self._claim()
        self._record_site()
        self.store.trust.require_runnable()  # claiming may have read more
        if confirming.is_needed(state.current, self.oracle):
            try:
                found, parent = confirming.confirmed(
                    state.current, len(state.checkpoints), self.oracle, self._announce
                )
                self._begin_with(found, parent)
            finally:
                self.store.drop_if_empty()
            self._publish()

    def _step(self, choice: Choice, speculate: bool) -> Attempt | None:
        if self.state.done and choice.is_automatic:
            return None
        self._prepare_to_query()
        trial = self._next(choice)
        attempt = self._attempt(trial, speculate) if trial else None
        if choice.is_automatic and not self.state.done:
            with contextlib.suppress(Cancelled):
                if not (following := self._next(choice)):
                    self._finish()
                else:
                    self.scripts.save_draft(following)
                    self._publish(draft=str(self.scripts.draft or ""))
        return attempt

    def _next(self, choice: Choice) -> Trial | None:
        """Returns the next trial. If none is left, it first tests whether the failure is flaky."""
        trial = self._reducer.peek(choice)
        if trial or not choice.is_automatic or self.state.measured is self.state.current:
            return trial
        self._announce("Checking that it fails every time")
        self._reducer.measure()
        return self._reducer.peek(choice)

    def _attempt(self, trial: Trial, speculate: bool) -> Attempt:
        self._publish(pending=trial, activity=trial.explanation)
        attempt = self._reducer.judge(speculate)
        if attempt.accepted:
            self.store.delete_unused_tensors()
        self._publish(pending=None)
        return attempt

    def _finish(self) -> None:
        self._announce("Checking the script in a new process")
        repro = self.scripts.save_final()
        self.executor.close()
        self.store.delete_unused_tensors()
        self.store.append(Finished((repro.note,) if repro.note else ()))
        self._publish()

    def _go_to(self, point: Checkpoint) -> None:
        self._reducer.go_to(point)
        device = self.executor.site.full_name(point.case.settings.device)
        if point.confirmed and device:
            self.executor.use_device(device)

    def _rerun(self, points: list[Checkpoint], device: str, keep: Callable[[Rerun], None]) -> None:
        """Passes each answer to `keep` as it arrives, so that a pause loses none."""
        self._require_runnable()
        with self.executor.on(device):
            reruns = Reruns(self.checkpoints, self.oracle)
            for point in points:
                self._announce(f"Running checkpoint {point.number} on {device}")
                keep(found := reruns.of(point, self.state.rate_of(point.failure)))
                latest = {(r.checkpoint, r.device): r for r in (*self.progress.reruns, found)}
                self._publish(reruns=tuple(latest.values()))

    def _run_experiments(self, point: Checkpoint) -> Checkpoint:
        """Explains `point` and returns it, or the confirmed checkpoint that replaced it."""
        state, was_current = self.state, point is self.state.current
        if point in state.explanations:  # another thread explained it meanwhile
            return point
        self._prepare_to_query()
        point = state.current if was_current or not point.confirmed else point
        experiments = Experiments(point, self.oracle, state.rate_of(point.failure), self._announce)
        if state.done:  # others may open a finished run meanwhile
            self.store.release()
        self._is_explaining = True
        try:
            with self.store.totals.uncounted():
                explanation = experiments.explanation(self._call)
        finally:
            self._is_explaining = False
            if state.done:
                self.executor.close()
        self._claim()
        if state.done:
            self.store.delete_unused_tensors()
        self.store.append(Explained(point.number, explanation))
        return point
