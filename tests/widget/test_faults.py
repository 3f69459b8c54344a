"""Commands in any order, and a kernel that is interrupted and restarted."""

import contextlib
import random
import threading
import time
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

import graphmin_widget as gw
from graphmin_widget.view.page_commands import read_message
from graphmin_widget.widget.driver import Driver
from tests.helpers import ROOT, chain, gone, has_nodes, operators

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def submit(driver, name, **arguments):
    driver.submit(read_message({"command": {"name": name, **arguments}}).command)


def any_command(rng):
    names = [f"sin_{rng.randrange(1, 12)}"]
    plain = [(name, {}) for name in ("step", "run", "pause", "pause", "undo", "preview", "rerun")]
    by_name = [(name, {"names": names}) for name in ("pin", "unpin", "try_removing", "try_keeping")]
    choice = {"strategy": rng.choice([None, "delta_debugging"]), "granularity": rng.choice([1, 4])}
    others = [("choose", choice), ("continue_from", {"number": 0}), ("move_to", {"device": "cpu"})]
    return rng.choice([*plain, *by_name, *others, ("run", {"until_success": True})])


@pytest.mark.parametrize("seed", range(6))
def test_commands_in_any_order_leave_a_run_that_finishes_and_matches_its_folder(seed):
    rng, threads, problems = random.Random(seed), set(threading.enumerate()), set()
    minimizer = gw.Minimizer.unstarted(*chain(12), check=has_nodes("sin_3", "sin_8"), run_dir="run")
    driver = Driver(minimizer, lambda: problems.add(driver.state.problem))
    driver.start()
    for _ in range(60):
        name, arguments = any_command(rng)
        submit(driver, name, **arguments)
        time.sleep(rng.choice([0, 0, 0.001, 0.01]))
    until(lambda: not driver.state.jobs)
    submit(driver, "unpin", names=minimizer.progress.pinned)
    submit(driver, "choose", strategy=None, granularity=None)
    submit(driver, "run")
    until(lambda: not driver.state.jobs)
    driver.close()
    assert [p for p in problems if "stopped on" in p or "closed meanwhile" in p] == []
    assert minimizer.done
    assert operators(minimizer.result.graph_module) == ["sin", "sin"]
    assert list(map(repr, gw.load("run").history)) == list(map(repr, minimizer.history))
    assert set(threading.enumerate()) <= threads


def test_a_step_after_a_pause_does_not_bring_back_the_run_that_was_paused():
    minimizer = gw.Minimizer.unstarted(*chain(12), check=has_nodes("sin_3"))
    driver = Driver(minimizer, lambda: None)
    for command in ("run", "pause", "step"):
        submit(driver, command)
    driver.start()
    until(lambda: not driver.state.jobs)
    driver.close()
    assert len(minimizer.history) == 1


IN_THE_KERNEL = """
import os, pathlib, subprocess, time, graphmin_widget as gw
from tests.helpers import chain

def check(gm, inputs):
    with open("calls", "ab", buffering=0) as calls:
        calls.write(b".")
        if calls.tell() in (4, 6):
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path("stuck").touch()
            time.sleep(600)
    return {"sin_3", "sin_8"} <= {node.name for node in gm.graph.nodes if "call" in node.op}

m = gw.Minimizer(*chain(12), check=check, backend=None, workers=1, run_dir="run")
m.run()
"""


@pytest.mark.slow
def test_a_run_outlasts_a_kernel_interrupt_and_a_kernel_kill_which_leave_nothing(
    tmp_path, monkeypatch
):
    def stick(code):
        client.execute(code)
        until(Path("stuck").exists)
        Path("stuck").unlink()
        return psutil.Process(manager.provisioner.pid).children(recursive=True)

    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager, client = start_new_kernel(cwd=str(tmp_path), startup_timeout=120)
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
        stack.callback(client.stop_channels)
        _server, *job = stick(IN_THE_KERNEL)
        manager.interrupt_kernel()
        while (reply := client.get_shell_msg(timeout=60))["msg_type"] != "execute_reply":
            pass
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        assert len(job) == 2
        assert gone([process.pid for process in job])

        time.sleep(0.3)  # a kernel drops what comes straight after an error
        processes = stick("m.run()")
        manager.shutdown_kernel(now=True, restart=True)  # a restart's first half: SIGKILL
        assert gone([process.pid for process in processes])
    assert not list(temporary.glob("graphmin*"))

    wanted = has_nodes("sin_3", "sin_8")
    resumed = gw.load("run", check=wanted)
    calm = gw.Minimizer(*chain(12), check=wanted, backend=None)
    assert len(resumed.history) == 3
    resumed.run()
    calm.run()
    assert list(map(repr, resumed.history)) == list(map(repr, calm.history))
