import contextlib
import os
import signal
import subprocess
import threading
import time

import pytest

from graphmin_widget.errors import GraphminError
from graphmin_widget.workers import devices
from graphmin_widget.workers.executor import Executor
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.pool import Cancelled, WorkerLost
from graphmin_widget.workers.spawned import Spawned
from tests.helpers import gone, run_python, said

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[Forked, Spawned])
def pool(request):
    pool = request.param(1, None)
    yield pool
    pool.close()


def test_a_job_runs_in_another_process_and_its_output_is_kept(pool):
    def job(emit):
        print("x" * 1_000_000, "hello")
        emit(("pid", os.getpid()))

    report = pool.submit(job, 60).wait()
    assert report.ending == "finished"
    assert said(report, "pid")[-1] != os.getpid()
    assert report.output.endswith("hello\n")
    assert len(report.output) < 100_000


def test_what_a_job_reported_survives_its_crash(pool):
    def job(emit):
        emit(("before", 1))
        os.abort()

    report = pool.submit(job, 60).wait()
    assert (report.ending, report.status, said(report, "before")) == ("died", -signal.SIGABRT, [1])


def test_a_job_past_its_time_is_killed_with_what_it_started(pool):
    def job(emit):
        emit(("child", subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)

    report = pool.submit(job, 2).wait()
    assert report.ending == "timeout"
    assert "in job" in report.stack
    assert gone([said(report, "child")[-1]])


def test_a_worker_killed_from_outside_is_not_a_result(pool):
    with pytest.raises(WorkerLost):
        pool.submit(lambda _: os.kill(os.getpid(), signal.SIGKILL), 60).wait()


def test_a_job_can_be_cancelled_from_another_thread(pool):
    ticket = pool.submit(lambda _: time.sleep(600), 600)
    threading.Timer(0.5, ticket.cancel).start()
    with pytest.raises(Cancelled):
        ticket.wait()


@pytest.mark.parametrize("kind", [Forked, Spawned])
def test_a_setup_that_raises_is_reported(kind):
    pool = kind(1, lambda: 1 / 0)
    with pytest.raises(GraphminError, match="ZeroDivisionError"):
        pool.submit(lambda _: None, 60).wait()
    pool.close()


ORPHANS = """
import os, signal, time, psutil
from graphmin_widget.workers.{module} import {kind}

pool = {kind}(1, None)
ticket = pool.submit(lambda _: (open("started", "w"), time.sleep(600)), 600)
while not os.path.exists("started"):
    time.sleep(0.05)
print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("kind", ["Forked", "Spawned"])
def test_workers_die_with_their_parent(kind):
    pids = run_python(ORPHANS.format(module=kind.lower(), kind=kind)).stdout.split()
    assert pids
    assert gone(list(map(int, pids)))


LEFTOVERS = """
import os, sys, tempfile, threading, psutil, torch, graphmin_widget as gw

gw.minimize(lambda x: x.log(), -torch.ones(2), backend=None, check="nan")
print(psutil.Process().children(recursive=True), threading.active_count())
print([name for name in os.listdir(tempfile.gettempdir()) if "graphmin" in name])
print([name for name in ("anywidget", "ipywidgets", "torch._dynamo") if name in sys.modules])
"""


def test_minimize_leaves_nothing_behind_and_imports_no_widget(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    assert run_python(LEFTOVERS).stdout.splitlines() == ["[] 1", "[]", "[]"]


@pytest.mark.slow
def test_forks_see_no_gpu_and_a_job_that_asks_for_one_moves_to_a_worker_that_does(
    warm_server, monkeypatch
):
    def job(emit):
        if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
            raise RuntimeError("No CUDA GPUs are available")

    with contextlib.closing(Executor(workers=1)) as executor:
        monkeypatch.setattr(devices, "present", lambda: ["cpu"])
        assert executor.run(job).ending == "error"
        monkeypatch.setattr(devices, "present", lambda: ["cpu", "cuda:0"])
        assert executor.run(job).ending == "finished"
