"""Runs repro scripts in forks of a process that has imported torch, and nothing of graphmin.

The script really runs, in a process of its own. Only the seconds of importing torch are saved.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

_TIME_TO_START = 60


class ScriptForks:
    def __init__(self):
        self._server, self._lock = None, threading.Lock()

    def run(self, timeout, path, confines=False):
        """Takes and returns the same as `verification.in_new_interpreter`."""
        with self._lock, tempfile.NamedTemporaryFile() as log:
            if not self._server:
                self._server = subprocess.Popen(
                    [sys.executable, "-P", __file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=tempfile.gettempdir(),
                    text=True,
                )
            search_path = [str(Path(entry).absolute()) for entry in sys.path]
            request = [str(path.absolute()), log.name, search_path, dict(os.environ), timeout]
            try:
                print(json.dumps(request), file=self._server.stdin, flush=True)
                status = int(self._server.stdout.readline())
            except BaseException:  # after an interrupt, the next script would get this one's answer
                self.close()
                raise
            return status, log.read().decode(errors="replace")

    def close(self):
        if server := self._server:
            self._server = None
            server.stdout.close()
            server.stdin.close()


def _serve():
    # Leave the test's process tree, since some tests count or kill their child processes.
    if os.fork():
        return
    os.setsid()
    import torch._dynamo  # noqa: F401

    for line in sys.stdin:
        if not (pid := os.fork()):
            os._exit(_run_script(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _run_script(path, log, search_path, environment, timeout):
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    signal.alarm(int(timeout) + _TIME_TO_START)
    os.chdir(Path(path).parent)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = [str(Path.cwd()), *search_path]
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as stop:
        print(stop.code, file=sys.stderr)
        return int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    _serve()
