"""A folder that carries one job to a worker, and all that it said back, even if it died."""

import contextlib
import faulthandler
import os
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from graphmin_widget.case import pickling
from graphmin_widget.checks import exceptions
from graphmin_widget.checks.report import Job, Report
from graphmin_widget.workers.pool import CannotSend, WorkerLost

KEPT_OUTPUT = 20_000
# Sent just before a job is killed for its time, to get its Python stack.
DUMP_STACK = getattr(signal, "SIGUSR1", None)


def pack(value: Any) -> bytes:
    try:
        return pickling.dumps(value)
    except Exception as error:
        raise CannotSend(f"it cannot be sent to another process ({error})") from error


def post(job: Job, parent: Path) -> Path:
    content = pack(job)
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "job").write_bytes(content)
    return folder


def work(folder: Path) -> None:
    """Does the job in `folder`. Called in the worker."""
    loaded = set(sys.modules)
    with (
        (folder / "events").open("wb", buffering=0) as events,
        (folder / "output").open("ab") as output,
        (folder / "stack").open("wb") as stack,
    ):
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        faulthandler.enable(stack)
        if DUMP_STACK:
            faulthandler.register(DUMP_STACK, stack)

        def emit(key: str, value: Any) -> None:
            events.write(pickling.dumps((key, value)))

        try:
            pickle.loads((folder / "job").read_bytes())(emit)
        except Exception as error:
            emit("error", exceptions.describe(error, "eager"))
        sys.stdout.flush()
        sys.stderr.flush()
        emit("imported", [name for name in list(sys.modules) if name not in loaded])
        emit("end", None)
        faulthandler.disable()


def collect(folder: Path, status: int, seconds: float, timed_out: bool) -> Report:
    events = []
    with (
        contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError),
        (folder / "events").open("rb") as file,
    ):
        while True:
            events.append(pickle.load(file))
    keys = [key for key, _ in events[-3:]]
    output, stack = _tail(folder / "output"), _tail(folder / "stack")
    if "end" in keys:
        return Report(events, "error" if "error" in keys else "finished", seconds, 0, output)
    if timed_out:
        return Report(events, "timeout", seconds, status, output, stack)
    if -status in (getattr(signal, "SIGKILL", None), signal.SIGTERM):
        raise WorkerLost("A worker was killed from outside, perhaps for using too much memory.")
    return Report(events, "died", seconds, status, output, stack)


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - KEPT_OUTPUT, 0))
        return file.read(KEPT_OUTPUT).decode(errors="replace")
