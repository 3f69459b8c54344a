"""The processes of the user's command: passes signals on to them, and ends them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import psutil

from graphmin_widget.cli.stopping import REASONS, handling
from graphmin_widget.errors import GraphminError
from graphmin_widget.system import processes

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"
_PASSED_ON = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_WITNESS = "import os, signal; signal.signal(signal.SIGINT, signal.SIG_DFL); os.read(0, 1)"
_BYTES_OF_A_CHECKPOINT = 1 << 20


class Job:
    def __init__(self, words: list[str], environment: Mapping[str, str]) -> None:
        self.signals: list[int] = []  # that we have been sent, and have not passed on yet
        self._known: dict[int, psutil.Process] = {}
        self._written = 0
        tie = partial(processes.die_with_parent, signal.SIGTERM) if os.name == "posix" else None
        try:
            self.root = processes.start(words, environment, close_fds=False, preexec_fn=tie)
        except OSError as error:
            raise GraphminError(
                f"Cannot start {words[0]}: {error.strerror}. Check its first line."
            ) from None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        numbers = [n for n in _PASSED_ON if signal.getsignal(n) != signal.SIG_IGN or n in REASONS]
        with handling(numbers, lambda number, _: self.signals.append(number)):
            self._witness = _new_witness()
            try:
                yield
            finally:
                self._witness.communicate()

    def pass_on(self, number: int) -> None:
        """A second Ctrl-C would break into the program's handler, so it must get each only once.

        The witness is in our process group, and dies if the whole group was sent the signal.
        """
        try:
            self._witness.wait(0.1)
        except subprocess.TimeoutExpired:
            self.interrupt() if number == signal.SIGINT else self.root.send_signal(number)
        else:
            self._witness.communicate()
            self._witness = _new_witness()

    def interrupt(self) -> None:
        """Does what Ctrl-C on a terminal would."""
        for process in self.alive():
            with contextlib.suppress(OSError):
                if os.name != "posix" or os.getpgid(process.pid) == os.getpgrp():
                    send([process], signal.SIGINT)

    def alive(self) -> list[psutil.Process]:
        """It remembers them, since a process whose parent has ended is no longer a descendant."""
        with contextlib.suppress(psutil.Error):
            if self.root.poll() is None:
                root = psutil.Process(self.root.pid)
                self._known |= {each.pid: each for each in (root, *root.children(recursive=True))}
        return [process for pid, process in self._known.items() if is_alive(pid)]

    def stop_all_but(self, pids: Iterable[int]) -> None:
        """A launcher would print a traceback or go on to its next step, so it gets no say."""
        everyone, launchers, spared = self.alive(), set[int](), set[int]()
        for process in (self._known[pid] for pid in pids if pid in self._known):
            with contextlib.suppress(psutil.Error):
                launchers |= {parent.pid for parent in process.parents()}
                spared |= {each.pid for each in (process, *process.children(recursive=True))}
        others = [process for process in everyone if process.pid not in spared]
        send([process for process in others if process.pid in launchers], None)
        send([process for process in others if process.pid not in launchers], signal.SIGTERM)

    def has_written_much(self) -> bool:
        """Since the last time that this was asked. It is then likely to be saving its work."""
        before, self._written = self._written, 0
        for process in self.alive():
            with contextlib.suppress(psutil.Error, AttributeError):
                self._written += process.io_counters().write_chars
        return self._written - before > _BYTES_OF_A_CHECKPOINT

    def kill(self) -> None:
        survivors = self.alive()
        send(survivors, None)
        processes.kill_tree(self.root)
        wait_until_gone(survivors, 5)  # a GPU is free only once its process is gone


def is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.Error, ValueError):
        return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(dying: list[psutil.Process], seconds: float) -> None:
    """Unlike `psutil.wait_procs`, it leaves the exit code of a child for `Popen` to collect."""
    deadline = time.monotonic() + seconds
    while any(is_alive(each.pid) for each in dying) and time.monotonic() < deadline:
        time.sleep(0.02)


def send(receivers: Iterable[psutil.Process], number: int | None) -> None:
    """None kills them."""
    for process in receivers:
        with contextlib.suppress(psutil.Error, ValueError):
            process.kill() if number is None else process.send_signal(number)


def _new_witness() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-IS", "-c", _WITNESS]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
