"""Starts processes, and kills them with all that they started, even in a session of its own."""

import contextlib
import ctypes
import multiprocessing
import os
import secrets
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

# Every descendant of a worker inherits this variable, so it can be found after its parents die.
MARK = "GRAPHMIN_WORKER"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MOST_SECONDS_TO_SEARCH, _SECONDS_BETWEEN_LOOKS = 10, 0.002
_marks = weakref.WeakKeyDictionary[object, str]()


def start(
    command: list[str], environment: Mapping[str, str], **options: Any
) -> "subprocess.Popen[bytes]":
    """Like `Popen`, for a process that `kill_tree` will end."""
    mark = secrets.token_hex(8)
    process = subprocess.Popen(command, env={**environment, MARK: mark}, **options)
    _marks[process] = mark
    return process


def kill_tree(process: "subprocess.Popen[bytes]") -> None:
    """Kills `process` and all that it started, and waits for it."""
    if process.poll() is None:
        kill_descendants(process.pid)
        process.kill()
    process.wait()
    if mark := _marks.pop(process, None):
        kill_marked(mark)


def adopt_orphans() -> None:
    """Makes orphaned descendants the children of this process, and not of init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(number: int | None = None) -> None:
    _prctl(_PR_SET_PDEATHSIG, number or signal.SIGKILL)


def children() -> set[int]:
    with contextlib.suppress(OSError):  # far quicker than psutil's look at every process
        own = os.getpid()
        return set(map(int, Path(f"/proc/{own}/task/{own}/children").read_text().split()))
    return {child.pid for child in psutil.Process().children()}


def kill_children(spared: Container[int] = ()) -> None:
    """Kills child processes in rounds, since each one's children are adopted as it dies."""
    refused: set[int] = set()
    while found := [pid for pid in children() if pid not in spared and pid not in refused]:
        for pid in found:
            try:
                child = psutil.Process(pid)
                kill_descendants(pid)
                child.kill()
                child.wait()
            except psutil.Error:
                refused.add(pid)


@contextlib.contextmanager
def killed_afterwards() -> Iterator[None]:
    """Kills the processes that the block started, except Inductor's compile pools."""
    before = children()
    try:
        yield
    finally:
        pooled = {child.pid for child in multiprocessing.active_children()}
        kill_children({*before, *filter(_is_a_helper, children()), *filter(None, pooled)})


def _is_a_helper(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        command = " ".join(psutil.Process(pid).cmdline())
        return "compile_worker" in command or "resource_tracker" in command
    return False


def kill_marked(mark: str) -> None:
    """Kills the processes that have inherited `mark`."""
    seen, since = set[int](), psutil.Process().create_time()
    deadline = time.monotonic() + _MOST_SECONDS_TO_SEARCH
    # Repeat, since a process may have started another after the list was read.
    while unseen := set(psutil.pids()) - seen:
        seen |= unseen
        for pid in unseen:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= since and _has(process, mark, deadline):
                    process.kill()
        if time.monotonic() > deadline:
            return


def _has(process: psutil.Process, mark: str, deadline: float) -> bool:
    """Linux shows no environment during `exec`, which is still going on when `Popen` returns."""
    if sys.platform != "linux":
        return process.environ().get(MARK) == mark
    folder = Path(f"/proc/{process.pid}")
    while not (variables := (folder / "environ").read_bytes()):
        if _has_no_environment(folder) or time.monotonic() > deadline:
            return False
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return f"{MARK}={mark}".encode() in variables.split(b"\0")


def _has_no_environment(folder: Path) -> bool:
    """True for a zombie, a thread of the kernel, and a program that was loaded without one."""
    fields = dict(enumerate((folder / "stat").read_bytes().rpartition(b")")[2].split(), 3))
    # Numbered as in `man proc_pid_stat`. `exec` sets the start of the code after the environment.
    memory, code_start, start, end = (int(fields.get(number, 0)) for number in (23, 26, 50, 51))
    return not memory or (code_start != 0 and start == end)


def kill_descendants(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
