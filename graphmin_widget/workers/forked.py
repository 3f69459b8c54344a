"""Runs each job in a fresh fork of a warm server."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import weakref
from multiprocessing.connection import Connection
from pathlib import Path

from graphmin_widget.checks.report import Job, Report
from graphmin_widget.system import processes
from graphmin_widget.workers import fork_server, launch, mailbox
from graphmin_widget.workers.pool import Cancelled, NeverStarted, Setup, WorkerLost

# Other packages may start threads or patch torch as they are imported.
SAFE_TO_PRELOAD: tuple[str, ...] = ("torch.", "sympy.", "numpy.", "graphmin_widget.")
# These are slow to import, and are known to do neither.
SAFE_TO_PRELOAD += ("onnx.", "onnx_ir.", "onnxscript.", "transformers.")
_TIME_TO_EXIT = 0.5
# Dynamo starts any GPU that it can see, even for a graph on the CPU, and a fork cannot use it then.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
_MOST_IMPORTS = 1500  # a request must fit in the socket's buffer


class _Server:
    """A handle on the fork server, which stops with its last pool or with this process."""

    def __init__(self, setup: bytes) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="graphmin-"))
        (self.folder / "setup").write_bytes(setup)
        self._control, theirs = socket.socketpair()
        with theirs, (self.folder / "log").open("ab") as log:
            arguments = [str(theirs.fileno()), str(self.folder)]
            self.process = launch.python(
                fork_server.__name__,
                arguments,
                log.fileno(),
                _NO_GPU,
                pass_fds=[theirs.fileno()],
            )
        self.pools: weakref.WeakSet[Forked] = weakref.WeakSet()
        self.to_import: list[str] = []
        self.stop = weakref.finalize(self, _stop, self.process, self._control, self.folder)

    @property
    def is_usable(self) -> bool:
        """False if the server died, or if a cleanup of temporary files deleted its folder."""
        return self.process.poll() is None and self.folder.exists()

    def preload(self, imported: list[str]) -> None:
        """Has the server preload the modules that a job imported, so later forks start faster."""
        self.to_import += [name for name in imported if name.startswith(SAFE_TO_PRELOAD)]
        if "torch._inductor.scheduler" in imported:  # the user's own backend may have used Inductor
            self.send(fork_server.WARM_INDUCTOR)

    def send(self, command: bytes, *descriptors: int) -> None:
        with contextlib.suppress(OSError):  # a dead server is noticed in `wait`
            socket.send_fds(self._control, [command], descriptors)


def _stop(process: "subprocess.Popen[bytes]", control: socket.socket, folder: Path) -> None:
    with contextlib.suppress(OSError), control:
        control.shutdown(socket.SHUT_RDWR)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_TIME_TO_EXIT)
    processes.kill_tree(process)
    mailbox.discard(folder)


# Runs that are open at the same time, in the same environment, share a server.
_servers: weakref.WeakValueDictionary[object, _Server] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class Forked:
    isolated = True

    def __init__(self, size: int, setup: Setup) -> None:
        self.size, self._setup = size, setup
        self._server: _Server | None = None

    def submit(self, job: Job, timeout: float, device: str = "cpu") -> "_Fork":
        return _Fork(self._running(), job, timeout)

    def warm_up(self, inductor: bool) -> None:
        self._running().send(fork_server.WARM_INDUCTOR if inductor else fork_server.WARM_DYNAMO)

    def close(self) -> None:
        with _lock:
            server, self._server = self._server, None
            if server:
                server.pools.discard(self)
                if not server.pools:
                    server.stop()

    def _running(self) -> _Server:
        if self._server and self._server.is_usable:
            return self._server
        self.close()
        setup = mailbox.pack(self._setup)
        key = setup, frozenset(launch.environment().items())
        with _lock:
            server = _servers.get(key)
            if not server or not server.is_usable:
                server = _servers[key] = _Server(setup)
            server.pools.add(self)
            self._server = server
        return server


class _Fork:
    def __init__(self, server: _Server, job: Job, timeout: float) -> None:
        self._server, self._cancelled = server, False
        self._folder = mailbox.write_job(job, server.folder)
        weakref.finalize(self, mailbox.discard, self._folder)
        self._socket, theirs = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        weakref.finalize(self, self._socket.close)
        modules, server.to_import = server.to_import[:_MOST_IMPORTS], []
        self._connection.send((self._folder, str(Path.cwd()), timeout, modules))
        with theirs:
            server.send(fork_server.RUN, theirs.fileno())

    def wait(self) -> Report:
        pid = None
        try:
            pid = self._connection.recv()
            ending = self._connection.recv()
        except (EOFError, OSError):
            if self._cancelled:
                raise Cancelled from None
            raise self._lost(pid) from None
        except BaseException:
            self.cancel()
            raise
        report = mailbox.collect(self._folder, *ending)
        if ended := report.last(mailbox.JobEnded):
            self._server.preload(ended.imported)
        return report

    def cancel(self) -> None:
        self._cancelled = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _lost(self, pid: int | None) -> Exception:
        folder, killed = self._server.folder, -self._server.process.wait() in mailbox.FROM_OUTSIDE
        processes.kill_tree(self._server.process)
        if not killed and (folder / "log").exists() and not (folder / "ready").exists():
            return launch.failed_to_start((folder / "log").read_bytes())
        return (WorkerLost if pid else NeverStarted)("The process that starts workers was killed.")
