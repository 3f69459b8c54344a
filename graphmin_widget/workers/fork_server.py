"""The warm process that forks once for each job. This module runs inside it.

A request is a socket: down it come a folder and a timeout, and up it go the job's end. When the
other side hangs up the job is killed, and when the control socket closes everything is.
"""

import contextlib
import gc
import os
import pickle
import selectors
import shutil
import signal
import socket
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from graphmin_widget.case import ambient
from graphmin_widget.workers import mailbox, warmth

RUN, WARM_DYNAMO, WARM_INDUCTOR = b"r", b"d", b"i"
_TIME_TO_DUMP = 0.2


@dataclass
class _Child:
    pid: int
    connection: Connection
    start: float
    deadline: float
    timed_out: bool = False


class _Server:
    def __init__(self, control: socket.socket, threads: int) -> None:
        self._control, self._threads = control, threads
        self._children: dict[int, _Child] = {}
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ)
        self._wakeup, notify = os.pipe()
        os.set_blocking(notify, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        self._selector.register(self._wakeup, selectors.EVENT_READ)

    def serve(self) -> None:
        try:
            while self._turn():
                self._reap()
        finally:
            for child in self._children.values():
                _kill(child.pid)
                os.waitpid(child.pid, 0)

    def _turn(self) -> bool:
        deadlines = [child.deadline - time.monotonic() for child in self._children.values()]
        for key, _ in self._selector.select(max(min([60, *deadlines]), 0)):
            if key.fileobj is self._control:
                command, descriptors, _, _ = socket.recv_fds(self._control, 1, 1)
                if command == RUN:
                    self._fork(Connection(descriptors[0]))
                elif command in (WARM_DYNAMO, WARM_INDUCTOR):
                    warmth.warm("inductor" if command == WARM_INDUCTOR else "aot_eager")
                    gc.freeze()
                else:
                    return False
            elif key.fileobj == self._wakeup:
                os.read(self._wakeup, 4096)
            else:
                self._selector.unregister(key.fileobj)
                _kill(key.data)
        return True

    def _fork(self, connection: Connection) -> None:
        try:
            folder, cwd, timeout, modules = connection.recv()
        except (EOFError, OSError):
            connection.close()
            return
        if modules:
            warmth.preload(modules)
            gc.freeze()
        pid = os.fork()
        if pid == 0:
            self._become_worker(connection, folder, cwd)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
            connection.send(pid)
        now = time.monotonic()
        self._children[pid] = _Child(pid, connection, now, now + timeout)
        self._selector.register(connection, selectors.EVENT_READ, pid)

    def _become_worker(self, connection: Connection, folder: Path, cwd: str) -> None:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._control.close()
            for other in (connection, *(child.connection for child in self._children.values())):
                other.close()
            with contextlib.suppress(OSError):
                os.chdir(cwd)
            torch.set_num_threads(self._threads)
            mailbox.work(folder)
        except SystemExit as stop:
            os._exit(stop.code if isinstance(stop.code, int) else 1)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        for child in list(self._children.values()):
            now = time.monotonic()
            pid, status = os.waitpid(child.pid, os.WNOHANG)
            if pid:
                _kill(pid)  # whatever it left running
                del self._children[pid]
                ending = os.waitstatus_to_exitcode(status), now - child.start, child.timed_out
                with contextlib.suppress(KeyError):
                    self._selector.unregister(child.connection)
                with contextlib.suppress(OSError), child.connection:
                    child.connection.send(ending)
            elif now > child.deadline and child.timed_out:
                _kill(child.pid)
            elif now > child.deadline:
                os.kill(child.pid, signal.SIGUSR1)
                child.timed_out, child.deadline = True, now + _TIME_TO_DUMP


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def main() -> None:
    control, folder = socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2])
    # A process that has run OpenMP on several threads hangs in its forks.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    warmth.import_compiler()
    if setup := pickle.loads((folder / "setup").read_bytes()):
        warmth.warm("inductor")  # first, since `setup` may break what that compiles
        ambient.run_setup(setup)
        threads = threads if torch.get_num_threads() == 1 else torch.get_num_threads()
    gc.freeze()
    (folder / "ready").touch()
    try:
        _Server(control, threads).serve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
