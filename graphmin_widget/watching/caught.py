"""`with capture() as caught:` records a block of this process."""

import contextlib
import os
import shutil
import sys
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType

from graphmin_widget.checks import device_faults
from graphmin_widget.history.watched import ABOUT_SPEED, Finding, listing
from graphmin_widget.record.events import Seen, Started
from graphmin_widget.record.process import ProcessWriter
from graphmin_widget.record.record import Record
from graphmin_widget.runtime import accelerators
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.watching.news import Announcer, news
from graphmin_widget.watching.options import Stop, WatchOptions
from graphmin_widget.watching.watcher import Watcher


@dataclass(frozen=True, repr=False)
class CaughtFinding(Finding):
    """It goes wherever `caught` does."""

    caught: "Caught | None" = field(default=None, compare=False)
    number: int = 0


class Caught:
    """What happened in a `capture()` block. Pass it to `debug` or `minimize`.

    `findings` lists what was found, in order. `error` is the exception from a compiled call that
    ended the block, or None.
    """

    def __init__(self, options: WatchOptions, announces: bool = True) -> None:
        self._announces, self._options = announces, options
        self.error: Exception | None = None
        self.on_first_call: list[Callable[[], None]] = []
        self.on_exit: list[Callable[[], None]] = []
        self._prepare()

    def _prepare(self) -> None:
        """The run folder is made only once there is something to lose."""
        self.folder = folder = RunFolder(None)
        self._writer = writer = ProcessWriter(folder.record, folder.prepare)
        self.record = Record(folder.record, True, writer)
        self._watcher: Watcher | None = None
        weakref.finalize(self.record, _discard_if_healthy, folder, writer, os.getpid())

    def __enter__(self) -> "Caught":
        if self._writer.events:
            self._prepare()
        self._writer.append(Started(os.getpid()))
        self._watcher, self.error = _BlockWatcher(self._options, self._writer), None
        self._watcher.announcer = Announcer(self.record) if self._announces else None
        self._watcher.on_first_call = self.on_first_call
        self._watcher.open()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        watcher, self._watcher = self._watcher, None
        assert watcher
        watcher.is_stopped |= isinstance(error, KeyboardInterrupt)
        watcher.close(error)
        if isinstance(error, Exception) and watcher.came_from_compiled_code(error):
            self.error = error
        while self.on_exit:
            self.on_exit.pop()()
        if self._announces:
            self._announce()
        return self.error is not None or isinstance(error, Stop)

    def _announce(self) -> None:
        if self.error:
            traceback.print_exception(self.error)
        if accelerators.is_this_process_poisoned():
            _say(device_faults.RESTART)
        elif text := self.news:
            _say(f"{text}\nOpen it with graphmin_widget.debug(caught).")
        findings = self.findings
        if slow := [index for index, each in enumerate(findings) if each.kind in ABOUT_SPEED]:
            advice = f"To shrink one: graphmin_widget.debug(caught.findings[{slow[0]}])"
            _say(listing(findings, advice))

    @property
    def findings(self) -> list[Finding]:
        found = enumerate((entry.finding for entry in self.record.entries()), 1)
        return [CaughtFinding(**vars(finding), caught=self, number=n) for n, finding in found]

    @property
    def is_running(self) -> bool:
        return self._watcher is not None

    @property
    def has_calls(self) -> bool:
        """Also true if it cannot be known, because this torch is not supported."""
        return bool(self._writer.coverage.calls or self._writer.coverage.unsupported)

    @property
    def news(self) -> str:
        """A line on what went wrong, or "" if nothing did."""
        text = news(self.record)
        saved = self._writer.problem or f"It is saved in {self.folder.path}."
        return text and f"{text} {saved}"

    def folder_for(self, run_dir: Path | None, finding: int | None) -> RunFolder:
        """Where a new search is saved: with the record, unless that place is taken."""
        if self.findings and not run_dir:
            self._writer.save()
        folder = self.folder if finding is None else self.folder.of_finding(finding)
        is_free = not (folder.has_records or folder.is_claimed or folder.has_another_writer)
        return folder if is_free and not run_dir else RunFolder(run_dir)

    def stop(self) -> None:
        """Ends the block at its next compiled call. Any thread may call it."""
        if watcher := self._watcher:
            watcher.is_stopped = True


class _BlockWatcher(Watcher):
    announcer: Announcer | None = None

    on_first_call: list[Callable[[], None]]

    def before_call(self) -> None:
        while self.on_first_call:
            with self.own_work():
                self.on_first_call.pop()()
        if self.announcer and (text := self.announcer.progress()):
            _say(text)


def _discard_if_healthy(folder: RunFolder, writer: ProcessWriter, pid: int) -> None:
    """A healthy export was saved only so that it could be checked."""
    seen = [each for each in writer.all(Seen) if not each.is_doubtful]
    is_healthy = all(each.finding.kind in ABOUT_SPEED for each in seen)
    is_ours = writer.is_saved and pid == os.getpid()
    if is_ours and is_healthy and not any(folder.path.glob("**/original.py")):
        shutil.rmtree(folder.path, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.path.parent.rmdir()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
