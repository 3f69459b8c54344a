"""The server process that imports torch once and then forks for each job.

Each request is a socket. The caller sends a job folder and a timeout, and the server replies with
how the job ended. Closing that socket kills the job. Closing the control socket kills everything.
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
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import numpy.random
import torch
from tqdm import tqdm

from graphmin_widget.runtime import global_state
from graphmin_widget.system import processes
from graphmin_widget.workers import mailbox, warmup

RUN, WARM_DYNAMO, WARM_INDUCTOR = b"r", b"d", b"i"
_TIME_TO_DUMP = 0.2


@dataclass
class _Child:
    pid: int
    connection: Connection
    start: float
    deadline: float
    output: int  # a pipe, so that endless output cannot fill the disk
    printed: bytearray = field(default_factory=bytearray)
    timed_out: bool = False

    def read(self) -> bool:
        """Reads the available output. Returns False at end of file."""
        with contextlib.suppress(BlockingIOError):
            if not (chunk := os.read(self.output, 1 << 20)):
                return False
            self.printed += chunk
            del self.printed[: -mailbox.KEPT_OUTPUT]
        return True


class _Server:
    def __init__(self, control: socket.socket, threads: int) -> None:
        self._control, self._threads = control, threads
        self._children: dict[int, _Child] = {}
        self._from_setup = processes.children()
        processes.adopt_orphans()
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ)
        self._wakeup, notify = os.pipe()
        os.set_blocking(notify, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        self._selector.register(self._wakeup, selectors.EVENT_READ)

    def serve(self) -> None:
        try:
            while self._handle_events():
                self._reap()
        finally:
            processes.kill_children()

    def _handle_events(self) -> bool:
        deadlines = [child.deadline - time.monotonic() for child in self._children.values()]
        for key, _ in self._selector.select(max(min([60, *deadlines]), 0)):
            if key.fileobj is self._control:
                command, descriptors, _, _ = socket.recv_fds(self._control, 1, 1)
                if command == RUN:
                    self._fork(Connection(descriptors[0]))
                elif command in (WARM_DYNAMO, WARM_INDUCTOR):
                    warmup.warm("inductor" if command == WARM_INDUCTOR else "aot_eager")
                else:
                    return False
            elif key.fileobj == self._wakeup:
                os.read(self._wakeup, 4096)
            elif isinstance(key.data, _Child):
                if not key.data.read():
                    self._selector.unregister(key.fileobj)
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
            warmup.preload(modules)
        output, theirs = os.pipe()
        pid = os.fork()
        if pid == 0:
            os.close(output)
            self._become_worker(connection, folder, cwd, theirs)
        os.close(theirs)
        os.set_blocking(output, False)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
            connection.send(pid)
        now = time.monotonic()
        self._children[pid] = _Child(pid, connection, now, now + timeout, output)
        self._selector.register(output, selectors.EVENT_READ, self._children[pid])
        self._selector.register(connection, selectors.EVENT_READ, pid)

    def _become_worker(self, connection: Connection, folder: Path, cwd: str, output: int) -> None:
        try:
            os.setpgid(0, 0)
            processes.die_with_parent()
            processes.adopt_orphans()  # otherwise they would be killed when another job ends
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._control.close()
            for other in (connection, *(child.connection for child in self._children.values())):
                other.close()
            with contextlib.suppress(OSError):
                os.chdir(cwd)
            torch.set_num_threads(self._threads)
            numpy.random.seed()  # otherwise every fork would draw the same numbers
            os.dup2(output, 1)
            os.dup2(output, 2)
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
                processes.kill_children(spared={*self._children, *self._from_setup})
                self._send_ending(child, os.waitstatus_to_exitcode(status), now - child.start)
            elif now > child.deadline and child.timed_out:
                _kill(child.pid)
            elif now > child.deadline:
                os.kill(child.pid, signal.SIGUSR1)
                child.timed_out, child.deadline = True, now + _TIME_TO_DUMP

    def _send_ending(self, child: _Child, status: int, seconds: float) -> None:
        child.read()
        for source in (child.connection, child.output):
            with contextlib.suppress(KeyError):
                self._selector.unregister(source)
        os.close(child.output)
        with contextlib.suppress(OSError), child.connection:
            child.connection.send((status, seconds, child.timed_out, bytes(child.printed)))


def _kill(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def main() -> None:
    control, folder = socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2])
    # A process that has run OpenMP on several threads hangs in its forks.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # fx's interpreter makes a tqdm, whose lock is shared between forks and taken by a thread of
    # its own. A job killed while holding it, or forked while that thread does, would never get it.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    warmup.import_compiler()
    if setup := pickle.loads((folder / "setup").read_bytes()):
        warmup.warm("inductor")  # before `setup`, which may break this compilation
        global_state.run_setup(setup)
        threads = threads if torch.get_num_threads() == 1 else torch.get_num_threads()
    gc.freeze()
    (folder / "ready").touch()
    try:
        _Server(control, threads).serve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
