"""Passes a job to a worker, and its messages back, through a folder that survives a crash."""

import contextlib
import faulthandler
import os
import pickle
import shutil
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import exception
from graphmin_widget.checks.report import Job, JobRaised, Judged, Report
from graphmin_widget.runtime import pickling
from graphmin_widget.workers import machine_faults, scratch
from graphmin_widget.workers.pool import CannotSend, WorkerLost

KEPT_OUTPUT = 20_000
# This signal makes a job dump its Python stack just before it is killed for a timeout.
DUMP_STACK = getattr(signal, "SIGUSR1", None)
FROM_OUTSIDE = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")}
_CANNOT_REPORT, _NO_MEMORY_TO_REPORT = 213, 214  # exit statuses that programs seldom use


@dataclass(frozen=True)
class JobEnded:
    """The worker's last message. Without it, the worker died."""

    imported: list[str]  # the modules that the job had to import


def pack(value: Any) -> bytes:
    try:
        return pickling.dumps(value)
    except Exception as error:
        raise CannotSend(f"it cannot be sent to another process ({error})") from error


def write_job(job: Job, parent: Path) -> Path:
    content = pack((job, pickling.main_globals()))
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "job").write_bytes(content)
    return folder


def work(folder: Path) -> bool:
    """Runs the job in `folder`, in the worker. Returns True if a kernel failed on the device."""
    try:
        return any(failure.is_fatal for failure in _work(folder))
    except OSError:  # the job's own errors have been caught
        os._exit(_CANNOT_REPORT)
    except MemoryError:
        os._exit(_NO_MEMORY_TO_REPORT)


def _work(folder: Path) -> list[Failure]:
    failures: list[Failure] = []
    loaded, worker = set(sys.modules), os.getpid()
    with (
        (folder / "messages").open("wb") as messages,
        (folder / "stack").open("wb") as stack,
    ):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        faulthandler.enable(stack)
        if DUMP_STACK:
            faulthandler.register(DUMP_STACK, stack)

        def emit(message: object) -> None:
            if os.getpid() != worker:  # the job forked, and this is the child
                os._exit(0)
            if isinstance(message, Judged | JobRaised) and message.failure:
                failures.append(message.failure)
            content = pickling.dumps(message)
            try:
                messages.write(content)
                messages.flush()
            except OSError:  # raising it would look like the candidate's failure
                os._exit(_CANNOT_REPORT)

        try:
            job, main = pickle.loads((folder / "job").read_bytes())
            with scratch.kept_in(lambda: folder.parent), pickling.lent_to_main(main):
                job(emit)
        except SystemExit:
            raise
        except BaseException as error:
            emit(JobRaised(exception.describe(error, "eager")))
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        emit(JobEnded([name for name in list(sys.modules) if name not in loaded]))
        faulthandler.disable()
    return failures


def collect(folder: Path, status: int, seconds: float, timed_out: bool, printed: bytes) -> Report:
    messages = []
    with (
        contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError),
        (folder / "messages").open("rb") as file,
    ):
        while True:
            messages.append(pickle.load(file))
    kinds = list(map(type, messages[-2:]))
    output, stack = printed[-KEPT_OUTPUT:].decode(errors="replace"), _tail(folder / "stack")
    if JobEnded in kinds:
        return Report(messages, "error" if JobRaised in kinds else "finished", seconds, 0, output)
    if not folder.exists():
        raise WorkerLost("A worker's temporary folder was deleted.")
    if status == _CANNOT_REPORT:
        raise machine_faults.full_disk(f"a worker could not write to {folder.parent}")
    if timed_out:
        return Report(messages, "timeout", seconds, status, output, stack)
    if -status in FROM_OUTSIDE or status == _NO_MEMORY_TO_REPORT:
        raise WorkerLost("A worker was killed from outside, perhaps for using too much memory.")
    return Report(messages, "died", seconds, status, output, stack)


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - KEPT_OUTPUT, 0))
        return file.read(KEPT_OUTPUT).decode(errors="replace")
