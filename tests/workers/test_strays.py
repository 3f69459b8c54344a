import contextlib
import os
import secrets
import signal
import subprocess
import sys

import psutil
import pytest

from graphmin_widget.system import processes
from tests.helpers import gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the race is in Linux's exec")

# It is in the middle of `exec` for much of its life, and has no children.
RESTLESS = 'exec sh -c "$0" "$0"'


@contextlib.contextmanager
def started(*command, env):
    with subprocess.Popen(command, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_marked_process_is_found_in_the_middle_of_exec(monkeypatch):
    mark = secrets.token_hex(8)
    for _ in range(100):
        with started(
            "sh", "-c", RESTLESS, RESTLESS, env=os.environ | {processes.MARK: mark}
        ) as child:
            # With no others to look at first, it is looked at as soon as it has started.
            monkeypatch.setattr(psutil, "pids", lambda: [child.pid])
            processes.kill_marked(mark)
            assert gone([child.pid])
            assert child.wait() == -signal.SIGKILL


def test_processes_with_another_mark_or_no_environment_are_spared():
    mark = secrets.token_hex(8)
    with (
        started("sleep", "600", env={}) as bare,
        started("sleep", "600", env={processes.MARK: f"{mark}0"}) as other,
        started("sleep", "600", env={processes.MARK: mark}) as marked,
    ):
        processes.kill_marked(mark)
        assert marked.wait(20) == -signal.SIGKILL
        assert (bare.poll(), other.poll()) == (None, None)
