"""Finds the processes that jobs leave behind, even those in a session of their own."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import psutil

# Inherited by all that a worker starts, so they can be found when their ancestors are gone.
MARK = "GRAPHMIN_WORKER"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """Makes orphaned descendants the children of this process, and not of init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def children() -> set[int]:
    with contextlib.suppress(OSError):  # far quicker than psutil's look at every process
        own = os.getpid()
        return set(map(int, Path(f"/proc/{own}/task/{own}/children").read_text().split()))
    return {child.pid for child in psutil.Process().children()}


def kill_children(spared: Container[int] = ()) -> None:
    """Their own children are adopted as they die, and go in the next round."""
    refused: set[int] = set()
    while found := [pid for pid in children() if pid not in spared and pid not in refused]:
        for pid in found:
            try:
                child = psutil.Process(pid)
                _kill(child.children(recursive=True))
                child.kill()
                child.wait()
            except psutil.Error:
                refused.add(pid)


@contextlib.contextmanager
def killed_afterwards() -> Iterator[None]:
    """For a worker that lives on, and so keeps the pools of processes that Inductor starts."""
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
    killed, since = set[int](), psutil.Process().create_time()
    while found := [pid for pid in set(psutil.pids()) - killed if _has(pid, mark, since)]:
        killed.update(found)
        for pid in found:
            with contextlib.suppress(psutil.Error):
                psutil.Process(pid).kill()


def _has(pid: int, mark: str, since: float) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        return process.create_time() >= since and process.environ().get(MARK) == mark
    return False


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
