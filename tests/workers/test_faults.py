"""Workers that are killed, and candidates that misbehave in them."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import torch
from tqdm import tqdm

import graphmin_widget as gw
from graphmin_widget.workers.forked import Forked
from graphmin_widget.workers.spawned import Spawned
from tests.helpers import chain, gone, operators, said

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_server", "scripts_in_forks")]


def wanted_check():
    """A closure, so that no worker spends its time importing the tests."""
    return lambda gm, _: {"sin_2", "sin_4"} <= {n.name for n in gm.graph.nodes if "call" in n.op}


WANTED = wanted_check()


@pytest.fixture(scope="module", params=[Forked, Spawned])
def pool(request):
    pool = request.param(1, None)
    yield pool
    pool.close()


def finished(check, length=8, **keywords):
    with contextlib.closing(gw.Minimizer(*chain(length), check=check, **keywords)) as minimizer:
        minimizer.run()
    return minimizer


def story(minimizer):
    attempts = [(attempt.explanation, attempt.verdict) for attempt in minimizer.history]
    return attempts, minimizer.progress.queries, minimizer.progress.rate, minimizer.done


def killer(plan, folder):
    """A check that ends its worker or the server at the calls that `plan` has a signal for."""

    def check(gm, inputs):
        with (folder / "calls").open("ab", buffering=0) as calls:
            calls.write(b".")
            victim, number = plan.get(calls.tell(), (None, None))
        if victim:
            os.kill(os.getppid() if victim == "server" else os.getpid(), number)
            time.sleep(60)
        return WANTED(gm, inputs)

    return check


def test_workers_and_their_server_killed_at_random_change_nothing(tmp_path):
    rng, signals = random.Random(0), [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
    plan = {call: ("worker", rng.choice(signals)) for call in range(1, 200) if rng.random() < 0.4}
    plan[9] = "server", signal.SIGKILL
    disturbed = finished(killer(plan, tmp_path), workers=2)
    assert story(disturbed) == story(finished(WANTED))
    assert (tmp_path / "calls").stat().st_size > disturbed.progress.queries + 10


@pytest.mark.thorough
def test_a_spawned_worker_that_is_killed_changes_nothing(tmp_path, monkeypatch):
    calm = story(finished(WANTED))
    monkeypatch.setattr("graphmin_widget.workers.executor.pool_for", lambda *_: Spawned(1, None))
    disturbed = finished(killer({3: ("worker", signal.SIGKILL)}, tmp_path), workers=1)
    assert story(disturbed) == calm


def exhaust(allocate):
    cap = psutil.Process().memory_info().vms + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
    allocate(1 << 32)


def abort_as_cpp_does():
    print("terminate called after throwing an instance of 'std::bad_alloc'", file=sys.stderr)
    os.abort()


def fill_the_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def test_a_candidate_that_never_has_enough_memory_is_not_judged_and_the_run_goes_on():
    ways = {
        "sin": lambda: exhaust(bytearray),
        "sin_1": lambda: exhaust(torch.empty),
        "sin_3": abort_as_cpp_does,
        "sin_5": fill_the_gpu,
        "sin_6": lambda: os.kill(os.getpid(), signal.SIGKILL),
    }
    armed = Path("armed").absolute()

    def check(gm, inputs):
        if armed.exists():
            ways[armed.read_text()]()
        return WANTED(gm, inputs)

    with contextlib.closing(gw.Minimizer(*chain(8), check=check, workers=1)) as minimizer:
        for name in ways:
            armed.write_text(name)
            attempt = minimizer.try_removing([name])
            assert (attempt.verdict, attempt.failure.title[:10]) == ("invalid", "Not judged")
            assert "memory" in attempt.failure.text
        armed.unlink()
        assert operators(minimizer.run().graph_module) == ["sin", "sin"]


def test_a_candidate_that_is_short_of_memory_beside_others_is_run_again_alone(tmp_path):
    def check(gm, inputs):
        here = tmp_path / f"{os.getpid()}.running"
        here.touch()
        time.sleep(0.05)
        others = [int(file.stem) for file in tmp_path.glob("*.running") if file != here]
        here.unlink()
        if any(map(psutil.pid_exists, others)):
            (tmp_path / "crowded").touch()
            raise MemoryError
        return WANTED(gm, inputs)

    assert story(finished(check, workers=2)) == story(finished(WANTED))
    assert (tmp_path / "crowded").exists()


def test_running_out_of_memory_can_be_the_failure_that_is_minimized():
    def model(x):
        return x.sin().cos().repeat(1 << 50).tan()

    result = gw.minimize(torch.fx.symbolic_trace(model), torch.ones(4), backend=None, workers=1)
    assert "allocate memory" in result.failure.text
    assert operators(result.graph_module) == ["repeat"]


def test_an_original_that_is_always_killed_is_not_tried_in_the_users_process():
    user = os.getpid()

    def check(*_):
        assert os.getpid() != user
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(gw.GraphminError, match="killed from outside"):
        gw.minimize(*chain(2), check=check, workers=1)


@pytest.mark.thorough
def test_a_job_that_prints_for_ever_fills_no_disk(pool):
    def job(emit):
        print("flood " * 400_000)
        emit(("on disk", os.fstat(1).st_blocks * 512))
        print("the end")

    report = pool.submit(job, 60).wait()
    assert said(report, "on disk")[-1] == 0
    assert report.output.endswith("flood \nthe end\n")
    assert len(report.output) <= 20_000


def leave_children(file, emit):
    emit(("pid", subprocess.Popen(["sleep", "600"], start_new_session=True, env={}).pid))
    if not (middle := os.fork()):
        os.setsid()
        if daemon := os.fork():
            file.write_text(str(daemon))
            os._exit(0)
        time.sleep(600)
    os.waitpid(middle, 0)
    emit(("pid", int(file.read_text())))


def test_children_that_leave_the_session_end_with_their_job(pool, tmp_path):
    def job(emit):
        leave_children(tmp_path / "pid", emit)

    pids = said(pool.submit(job, 60).wait(), "pid")
    assert len(pids) == 2
    assert not any(map(psutil.pid_exists, pids))


def test_children_are_found_after_all_their_ancestors_were_killed(pool, tmp_path):
    def job(_):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        (tmp_path / "pid").write_text(str(child.pid))
        os.kill(os.getppid() if is_forked else os.getpid(), signal.SIGKILL)
        time.sleep(60)

    is_forked = isinstance(pool, Forked)
    with pytest.raises(gw.GraphminError, match=r"killed|ended"):
        pool.submit(job, 60).wait()
    assert gone([int((tmp_path / "pid").read_text())])


def test_a_job_that_dies_holding_the_lock_of_progress_bars_holds_up_no_other():
    def interpret(_):
        torch.fx.Interpreter(chain(1)[0]).run(torch.ones(2))

    with contextlib.closing(Forked(1, None)) as pool:
        pool.warm_up(inductor=False)
        pool.submit(lambda _: (tqdm.get_lock().acquire(), os._exit(1)), 60).wait()
        assert pool.submit(interpret, 20).wait().ending == "finished"


def test_a_worker_that_cannot_report_is_a_fault_and_no_crash():
    def job(emit):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        with contextlib.suppress(OSError):
            emit(("long", "x" * 1000))

    with (
        contextlib.closing(Forked(1, None)) as pool,
        pytest.raises(gw.GraphminError, match=f"disk is full.*{tempfile.gettempdir()}"),
    ):
        pool.submit(job, 60).wait()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("error", [ValueError, SystemExit, GeneratorExit])
def test_a_candidate_that_the_check_raises_on_is_invalid_and_the_run_goes_on(workers, error):
    def check(gm, inputs):
        if not WANTED(gm, inputs):
            raise error(0)
        return True

    minimizer = finished(check, length=5, workers=workers)
    assert {attempt.verdict for attempt in minimizer.history} == {"same", "invalid"}
    assert operators(minimizer.result.graph_module) == ["sin", "sin"]
