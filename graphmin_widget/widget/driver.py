"""Runs the user's commands on one background thread, so that the notebook stays usable."""

import queue
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, assert_never

from graphmin_widget.checks.failure import writable
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.minimizer import Minimizer, session_of
from graphmin_widget.reduce.reducer import Choice
from graphmin_widget.session.commands import Command
from graphmin_widget.view import page_commands as page
from graphmin_widget.view.snapshot import strategy_options
from graphmin_widget.view.viewed import DriverState

_SECONDS_TO_WAIT_ON_CLOSE = 10
_SECONDS_BETWEEN_REFRESHES = 0.3
_KEEP_EXPLANATION_RUNNING = (page.Explain, page.Choose, page.SetDelay, page.Pin, page.Unpin)
_NEVER_QUEUED = (page.Pause, page.Explain, page.Choose, page.SetDelay, page.Stop, page.Shrink)

_latest: "weakref.WeakValueDictionary[Path, Driver]" = weakref.WeakValueDictionary()  # by run


class Driver:
    def __init__(
        self, minimizer: Minimizer, on_change: Callable[[], None], starts: bool = False
    ) -> None:
        """Without `starts`, a run that was opened or a program that is running is only shown."""
        program = minimizer.progress.program
        self._follows = bool(minimizer.progress.opened or (program and not program.has_ended))
        self._starts = starts or not self._follows
        self.state = DriverState()
        self.bug_report = ""  # the latest report, or empty if writing it was interrupted
        self._minimizer, self._on_change = minimizer, on_change
        self._lock = threading.Lock()
        self._closed = False
        self._session = session_of(minimizer)
        self._commands = self._session.commands
        self._command = Command()  # the one that the engine thread is carrying out
        self._explanations = weakref.WeakSet[Command]()
        self._jobs = queue.SimpleQueue[Callable[[], object] | None]()
        self._jobs.put(partial(self._do, self._command, "", self._open))
        self._thread = threading.Thread(target=self._work, name="graphmin-engine", daemon=True)
        self._unsubscribe = minimizer.subscribe(on_change)

    def start(self) -> None:
        self._thread.start()

    def _open(self) -> None:
        """Takes the run over from an earlier widget, which running a cell again leaves behind."""
        folder = self._session.store.folder.path
        earlier, _latest[folder] = _latest.get(folder), self
        if earlier and earlier._session is not self._session:
            earlier._pause()
            earlier._minimizer.close()
        if self._minimizer.progress.watching:
            self._session.take_over()
        if self._starts:
            self._minimizer.start()
            if self.state.jobs == 1 and self._session.executor.pool.isolated:
                self._enqueue("locate", self._session.locate)

    def submit(self, command: page.Command) -> None:
        """Takes one command from the page, and returns without waiting for the search."""
        if self.state.explaining and not isinstance(command, _KEEP_EXPLANATION_RUNNING):
            self._stop_explaining()
        if self.state.job == "locate" and not isinstance(command, _KEEP_EXPLANATION_RUNNING):
            self._commands.stop([self._command])
        job = partial(self._dispatch, command)
        # Pinning waits for the first graph, so until then it is queued to keep the kernel free.
        can_pin = isinstance(command, page.Pin | page.Unpin) and self._minimizer.progress.checkpoint
        if can_pin or isinstance(command, _NEVER_QUEUED):
            self._carry_out(job)
            self._update(commands=+1)
        else:
            self._enqueue(command.name, job, commands=+1)

    def reject(self, problem: str, is_command: bool) -> None:
        """Reports an invalid message. A command is still counted, because the page waits for it."""
        self._update(commands=int(is_command), problem=writable(problem))

    def _dispatch(self, command: page.Command) -> None:
        minimizer = self._minimizer
        match command:
            case page.Step():
                self._at_some_granularity(minimizer.step)
            case page.Preview():
                self._at_some_granularity(minimizer.preview)
            case page.AskQuizQuestion():
                self._at_some_granularity(self._preview_or_finish)
            case page.Run():
                self._run(command.until_success)
            case page.Pause():
                self._pause()
            case page.Undo():
                minimizer.undo()
            case page.CompareDevices():
                minimizer.compare_devices()
            case page.TryRemoving():
                minimizer.try_removing(command.names)
            case page.TryKeeping():
                minimizer.try_keeping(command.names)
            case page.Pin():
                minimizer.pin(command.names)
            case page.Unpin():
                minimizer.unpin(command.names)
            case page.Explain():
                self._request_explanation(command.report)
            case page.SetDelay():
                minimizer.set_delay(command.seconds)
            case page.ContinueFrom():
                minimizer.continue_from(command.number)
            case page.RerunCheckpoints():
                minimizer.rerun(command.numbers, command.device)
            case page.Chase():
                minimizer.chase(minimizer.history[command.index])
            case page.Choose():
                self.choose(command.strategy, command.granularity)
            case page.MoveTo():
                minimizer.move_to(command.device)
            case page.Locate():
                self._session.locate(command.number)
            case page.Stop():
                if program := self._session.program:
                    program.stop()
            case page.Shrink():  # `Debugger` has turned to that finding's driver
                pass
            case _:
                assert_never(command)

    def choose(self, strategy: str | None, granularity: int | None) -> None:
        """Set what Step, Preview and Run use. Raises ValueError if the search would refuse it."""
        own = self._minimizer.progress.own_strategies
        name = strategy and Choice.of(strategy, None, own).strategy
        Choice.of(name, granularity, own)
        name = None if name == "automatic" else name
        self._update(strategy=name, granularity=granularity, problem="")
        if self._minimizer.progress.preview:  # the preview must match what Step would try
            self._enqueue("preview", partial(self._at_some_granularity, self._minimizer.preview))

    def count_commands_from(self, other: "Driver") -> None:
        """The page counts the commands that it has sent to all the searches of a widget."""
        self._update(commands=other.state.commands - self.state.commands)

    def rest(self) -> None:
        """Stops the work, for a search that nobody is looking at."""
        self._pause()
        self._stop_explaining()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._pause()
        self._jobs.put(None)
        self._minimizer.close()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(_SECONDS_TO_WAIT_ON_CLOSE)
            self._minimizer.close()  # a job may have begun just as it was closed
        self._unsubscribe()

    def _work(self) -> None:
        while (job := self._next_job()) and not self._closed:
            job()

    def _enqueue(self, name: str, job: Callable[[], object], commands: int = 0) -> None:
        self._update(commands, jobs=+1, job=name, paused=False, problem="", nothing_fails=False)
        self._jobs.put(partial(self._do, self._commands.give(), name, job))

    def _do(self, command: Command, name: str, job: Callable[[], object]) -> None:
        self._command = command
        self._update(job=name, explain_problem="")
        with self._commands.carrying_out(command):
            self._carry_out(job)
        if name == "run" and self._may_explain_automatically:
            self._enqueue_explanation(command, report=False)
        self._update(jobs=-1, job="")

    @property
    def _may_explain_automatically(self) -> bool:
        """Requires worker processes, as the user's next cell may compile or reset Dynamo here."""
        is_finished = self._minimizer.done and not self._is_paused and self.state.jobs == 1
        return is_finished and self._session.executor.pool.isolated

    def _request_explanation(self, report: bool) -> None:
        is_running = self.state.job == "run" or self._minimizer.progress.running
        if is_running and not self._minimizer.done:
            self._pause()
        self._enqueue_explanation(self._commands.give(), report)

    def _enqueue_explanation(self, command: Command, report: bool) -> None:
        with self._lock:
            self._explanations.add(command)
        self._update(explaining=+1, explain_problem="")
        self._jobs.put(partial(self._explain, command, report))

    def _stop_explaining(self) -> None:
        with self._lock:
            explanations = list(self._explanations)
        self._commands.stop(explanations)

    def _explain(self, command: Command, report: bool) -> None:
        """Skips the explanation if a job is waiting. Its errors are shown in the Explain tab."""
        problem = ""
        if report:
            self.bug_report = ""
        try:
            with self._commands.carrying_out(command):
                wanted = not command.is_stopped and not self.state.jobs
                if wanted and self._minimizer.explain() and report and not command.is_stopped:
                    self.bug_report = self._minimizer.bug_report()
        except GraphminError as error:
            problem = str(error)
        except BaseException as error:  # Users' checks run here, and may raise anything.
            problem = f"It raised {type(error).__name__}: {error}"
        self._update(explaining=-1, explain_problem=writable(problem))

    def _preview_or_finish(self, strategy: str | None, granularity: int | None) -> object:
        """Previews a candidate. If there is none, takes a step so that the search can finish."""
        minimizer = self._minimizer
        return minimizer.preview(strategy, granularity) or minimizer.step(strategy, granularity)

    @property
    def _is_paused(self) -> bool:
        return self._command.is_stopped

    def _next_job(self) -> Callable[[], object] | None:
        """Waits for a job. Meanwhile, reloads an opened run that another process may be writing."""
        while self._follows and not self._closed:
            try:
                return self._jobs.get(timeout=_SECONDS_BETWEEN_REFRESHES)
            except queue.Empty:
                self._carry_out(self._minimizer.refresh)
        return self._jobs.get()

    def _carry_out(self, job: Callable[[], object]) -> None:
        try:
            job()
        except GraphminError as error:
            self._update(
                problem=writable(str(error)), nothing_fails=isinstance(error, NothingFails)
            )
        except BaseException as error:  # Users' checks run here, and may raise anything.
            self._update(problem=writable(f"The search stopped on {type(error).__name__}: {error}"))

    def _pause(self) -> None:
        self._update(paused=True)
        self._minimizer.pause()

    def _at_some_granularity(self, act: Callable[[str | None, int | None], object]) -> None:
        while not self._is_paused:
            if act(self.state.strategy, self.state.granularity) or not self._halve():
                return

    def _run(self, until_success: bool) -> None:
        before = len(self._minimizer.history)
        while not self._is_paused:
            state = self.state
            self._minimizer.run(state.strategy, state.granularity, until_success=until_success)
            if until_success and any(a.accepted for a in self._minimizer.history[before:]):
                return
            if not self._halve():
                return

    def _halve(self) -> bool:
        """Halves the chosen granularity once it has no candidates. True if there is more to try."""
        state = self.state
        if self._is_paused or self._minimizer.done:
            return False
        if state.granularity and state.granularity > 1:
            self._update(granularity=state.granularity // 2)
            return True
        if state.strategy:
            self._update(granularity=None, problem=self._exhausted_message(state))
            return False
        self._update(granularity=None)  # the automatic schedule takes over
        return state.granularity is not None

    def _exhausted_message(self, state: DriverState) -> str:
        titles = {s.name: s.title for s in strategy_options(self._minimizer.progress)}
        subject = titles.get(state.strategy or "", state.strategy)
        where = f" at granularity {state.granularity}" if state.granularity else ""
        advice = "Pick another strategy, or Automatic."
        return f"{subject} found nothing more to remove or simplify{where}. {advice}"

    def _update(
        self, commands: int = 0, jobs: int = 0, explaining: int = 0, **changes: Any
    ) -> None:
        """Add to the counters, and set the other fields."""
        with self._lock:
            old = self.state
            self.state = replace(
                old,
                commands=old.commands + commands,
                jobs=old.jobs + jobs,
                explaining=old.explaining + explaining,
                **changes,
            )
        self._on_change()
