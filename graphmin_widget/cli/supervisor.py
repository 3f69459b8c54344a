"""Runs the user's command once, and follows its record until it ends or has to be stopped."""

import contextlib
import shutil
import signal
import time
from collections.abc import Iterable

import psutil

from graphmin_widget.checks.kinds.crash import cause_of
from graphmin_widget.cli import ranks
from graphmin_widget.cli.job import Job, is_alive, send, wait_until_gone
from graphmin_widget.cli.output import say
from graphmin_widget.cli.stopping import REASONS
from graphmin_widget.finding.leads import adopt
from graphmin_widget.record.events import Ended, Exited, Launched, Seen, Stopping
from graphmin_widget.record.process import ProcessRecord, ProcessWriter
from graphmin_widget.record.record import Record
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.system.heartbeat import Activity, Beat
from graphmin_widget.watching import aftermath
from graphmin_widget.watching.command_recorder import GO_AHEAD_FILE, STOP_FILE, environment_for
from graphmin_widget.watching.news import Announcer
from graphmin_widget.watching.options import WatchOptions
from graphmin_widget.workers.pool import Pool

# In seconds. Only a graph's forward run never has to wait for a compiler.
_LIMIT_TO_RUN, _LIMIT_TO_COMPILE, _EXTRA_TO_COMPILE = 120, 600, 60
_TIMES_THE_LONGEST = 10
_SHORTEST_TIMEOUT = 30
_TIME_TO_OBEY = 10
_POLL = 0.05
_ORDERLY = ("SIGTERM", "SIGINT", "SIGHUP")


class Supervisor:
    def __init__(
        self, folder: RunFolder, timeout: float | None, deadline: float | None, pool: Pool | None
    ) -> None:
        """`pool` is warmed while the program runs. The search then shares its server."""
        self._pool, self._warmed = pool, set[bool]()
        self._own = ProcessWriter(folder.record)
        self.record = Record(folder.record, False, self._own)
        self.timeout = timeout  # for the search that follows
        self._deadline, self._longest = deadline or float("inf"), 0.0
        self._stopped_by, self._remark, self._patience = "", "", float("inf")
        self._beats: dict[ProcessRecord, Beat] = {}
        self._warned: set[Beat] = set()
        self._deaths: list[ProcessRecord] = []  # in the order in which they were noticed

    def watch(self, words: list[str], options: WatchOptions, may_repeat: bool) -> Exited:
        self._job = job = Job(words, environment_for(self.record.folder, options))
        try:
            with job.listening():
                self._own.append(Launched(tuple(words), job.root.pid, may_repeat))
                self._own.save()
                self._follow()
        finally:
            if self._stopped_by or job.root.poll() is None:
                job.kill()
        self.record.refresh()
        if not self._stopped_by:
            self._look_at_the_end()
        self._own.append(exited := Exited(job.root.returncode, self._stopped_by, self._remark))
        for notes in self.record.folder.glob("*/graphs"):
            shutil.rmtree(notes, ignore_errors=True)
        return exited

    @property
    def _running(self) -> list[ProcessRecord]:
        return [p for p in self.record.processes if not p.last(Ended) and p not in self._deaths]

    def _follow(self) -> None:
        job, announcer = self._job, Announcer(self.record)
        while True:
            is_over = job.root.poll() is not None
            self.record.refresh()
            self._take_signals()
            if died := [each for each in self._running if not is_alive(each.started.pid)]:
                self.record.refresh()  # it may have ended well just now
            self._deaths += sorted((p for p in died if not p.last(Ended)), key=_by_suspicion)
            if not self._stopped_by:
                self._look()
                self._warm_up()
            if asking := [p for p in self._running if p.last(Stopping)]:
                self._stop_for(asking)
            if is_over and not self._running and not self._is_still_ending():
                return
            if time.monotonic() > self._patience and not self._waits_longer():
                return
            if not self._stopped_by and (text := announcer.progress()):
                say(text)
            time.sleep(_POLL)

    def _warm_up(self) -> None:
        needed = {process.coverage.uses_inductor for process in self.record.processes}
        for uses_inductor in needed - self._warmed:
            self._warmed.add(uses_inductor)
            if self._pool:
                adopt(self.record)
                self._pool.warm_up(uses_inductor)

    def _take_signals(self) -> None:
        while self._job.signals:
            number = self._job.signals.pop(0)
            self._job.pass_on(number)
            if reason := REASONS.get(signal.Signals(number)):
                self._stop(reason)
        if not self._stopped_by and time.monotonic() > self._deadline:
            self._stop("budget")
            self._job.interrupt()

    def _look(self) -> None:
        for process in self.record.processes:
            if (process.folder / aftermath.DEVICE_FAULT_FILE).exists():
                adopt(self.record)
                if seen := aftermath.of_device_fault(process):
                    return self._found(seen)
        for process in self._deaths:
            cause = aftermath.signal_of(process)
            if cause and process.beat.activity in aftermath.PLACES:
                self._stop_for([process])
                return self._crashed(process, cause)
        for process in sorted(self._running, key=_by_suspicion):
            if seconds := self._stuck_for(process):
                return self._hangs(process, seconds)
        return None

    def _look_at_the_end(self) -> None:
        """A process can also end without a word: by `os._exit`, or killed for its memory."""
        root = self._job.root
        for process in self._deaths[:1] if root.returncode else ():
            is_root = process.started.pid == root.pid
            cause = cause_of(root.returncode) if is_root else aftermath.signal_of(process)
            if process.beat.activity == Activity.CHECK:
                self._remark = (
                    f"ended ({cause or 'killed'}) while graphmin was comparing call "
                    f"{process.beat.call} with eager mode. "
                    "If it ran out of memory, use a smaller batch"
                )
            elif process.beat.activity in aftermath.PLACES and cause not in _ORDERLY:
                self._crashed(process, cause or "The process ended")
            elif stack := aftermath.stack_of(process):
                say(stack)
        if root.returncode < 0 and not self._remark:
            self._remark = f"died of {cause_of(root.returncode)}"

    def _crashed(self, process: ProcessRecord, cause: str) -> None:
        adopt(self.record)
        self._found(aftermath.of_crash(process, cause))

    def _hangs(self, process: ProcessRecord, seconds: float) -> None:
        self._stop_for([process])
        with contextlib.suppress(psutil.Error):
            stuck = [psutil.Process(process.started.pid)]
            send(stuck, signal.SIGABRT)  # for its stack
            wait_until_gone(stuck, _TIME_TO_OBEY)
        adopt(self.record)
        self._found(aftermath.of_hang(process, seconds))
        self.timeout = self.timeout or max(_SHORTEST_TIMEOUT, 3 * self._longest)
        self._patience = 0

    def _found(self, seen: Seen) -> None:
        self._own.append(seen)
        self._stop("finding")
        if seen.finding.kind != "exception":  # the program prints an exception itself
            say(seen.finding.reason)

    def _stuck_for(self, process: ProcessRecord) -> float:
        """The seconds without progress, if that is too many. Otherwise 0."""
        beat, last = process.beat, self._beats.get(process)
        if last and beat != last and last.activity in aftermath.PLACES:
            self._longest = max(self._longest, beat.since - last.since)
        self._beats[process], seconds = beat, time.time() - beat.since
        if beat.activity not in aftermath.PLACES or _is_suspended(process):
            return 0
        slowest = _TIMES_THE_LONGEST * self._longest
        if beat.activity == Activity.FORWARD:
            return seconds if seconds > (self.timeout or max(_LIMIT_TO_RUN, slowest)) else 0
        # It may be compiling something large, or waiting for data or for another rank.
        if self.timeout and not ranks.is_distributed():
            return seconds if seconds > self.timeout + _EXTRA_TO_COMPILE else 0
        if seconds > max(_LIMIT_TO_COMPILE, slowest) and beat not in self._warned:
            self._warned.add(beat)
            place = aftermath.PLACES[beat.activity]
            say(
                f"No progress for {seconds:.0f} s {place}. "
                "If it hangs, pass --timeout to shrink that."
            )
        return 0

    def _stop(self, reason: str) -> None:
        if not self._stopped_by:
            self._stopped_by, self._patience = reason, time.monotonic() + _TIME_TO_OBEY
            self._job.has_written_much()
        if reason == "finding":
            (self.record.folder / STOP_FILE).touch()

    def _stop_for(self, processes: Iterable[ProcessRecord]) -> None:
        if not (go_ahead := self.record.folder / GO_AHEAD_FILE).exists():
            self._stop("finding")
            self._job.stop_all_but(each.started.pid for each in processes)
            go_ahead.touch()

    def _is_still_ending(self) -> bool:
        """A process that we stopped may be running its exit handlers."""
        pids = (process.started.pid for process in self.record.processes)
        return bool(self._stopped_by) and any(map(is_alive, pids))

    def _waits_longer(self) -> bool:
        if not self._patience or not self._job.has_written_much():
            return False
        say("Waiting for the program, which is still writing its files.")
        self._patience = time.monotonic() + _TIME_TO_OBEY
        return True


def _by_suspicion(process: ProcessRecord) -> tuple[int, float]:
    """The other ranks soon wait for the one that is at fault."""
    order = [*aftermath.PLACES, Activity.CHECK, Activity.PROGRAM]
    return order.index(process.beat.activity), process.beat.since


def _is_suspended(process: ProcessRecord) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(process.started.pid).status() in ("stopped", "tracing-stop")
    return False
