"""`graphmin run` on any command: all its processes are watched, and nothing is harmed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from graphmin_widget.cli import command
from graphmin_widget.cli.output import UsageError
from graphmin_widget.errors import GraphminError
from graphmin_widget.system import confinement

MODEL = """
import os, torch

def backend(gm, _):
    for node in gm.graph.find_nodes(op="call_function", target=torch.relu):
        node.target = torch.abs
    gm.recompile()
    return gm

step = torch.compile(lambda x: torch.relu(x.sin()).exp(), backend=backend)

def main(sign):
    for each in (1, sign, 1):
        step(each * torch.ones(2))
"""


def start(*words, **options):
    Path("model.py").write_text(MODEL)
    command = [sys.executable, "-m", "graphmin_widget", "run", "--json", *words]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def run(*words, given=""):
    out, log = start(*words, stdin=subprocess.PIPE).communicate(given, timeout=600)
    return json.loads(out), log


def test_what_is_run_and_what_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "graphmin_widget"])
    Path("tool").write_text("#!/usr/bin/env python3\nprint(1)\n")
    Path("job.sh").write_text("#!/bin/sh\n")
    assert command.to_run(["tool", "-x"]) == [sys.executable, "tool", "-x"]
    assert command.to_run(["sh", "job.sh"]) == ["sh", "job.sh"]
    for name, words in (
        ("job.sh", "chmod"),
        ("no-such-tool", "no command"),
        ("a.ipynb", "%%graphmin"),
    ):
        with pytest.raises((GraphminError, UsageError), match=words):
            command.to_run([name])
    Path("job.sh").chmod(0o755)
    assert command.to_run(["job.sh"]) == ["./job.sh"]


@pytest.mark.slow
def test_a_test_that_pytest_runs_under_a_shell_is_found_and_the_job_stops_there():
    Path("test_it.py").write_text("import model\ndef test_step():\n    model.main(-1)\n")
    line = f"{sys.executable} -m pytest -q -p no:cacheprovider test_it.py; touch went_on"
    facts, log = run("--workers", "0", "--", "sh", "-c", line)
    assert (facts["exit_code"], facts["operators"]) == (0, ["relu"]), log
    assert facts["watched"]["failed_at"]["test"] == "test_it.py::test_step"
    assert "Traceback" not in log and not Path("went_on").exists()


SERVER = """
import multiprocessing, sys, time, model
if __name__ == "__main__":
    engine = multiprocessing.get_context("fork").Process(target=model.main, args=(int(input()),))
    engine.start(), engine.join()
    try:
        print("SERVING", flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        time.sleep(0.5)
        open("saved", "w").close()
"""


@pytest.mark.slow
def test_a_server_gets_its_input_one_ctrl_c_and_a_verdict():
    Path("serve.py").write_text(SERVER)
    process = start("serve.py", stdin=subprocess.PIPE, start_new_session=True)
    print(1, file=process.stdin, flush=True)
    log = "".join(iter(process.stderr.readline, "SERVING\n"))
    assert "took --json" not in log and "graphmin_runs" in log
    os.killpg(process.pid, signal.SIGINT)
    facts = json.loads(process.communicate()[0])
    assert (facts["outcome"], facts["watched"]["forward_runs"]) == ("inconclusive", 3)
    assert Path("saved").exists()


HARMFUL = """
import os, pathlib, socket, sqlite3, subprocess, torch
from torch.utils.data import DataLoader
home = pathlib.Path({home!r})
with open(home / "log", "a") as log:
    log.write("started\\n")
subprocess.run(f"echo shell >> {{home}}/log", shell=True)
with sqlite3.connect(home / "db") as db:
    db.execute("create table if not exists runs (n)")
    db.execute("insert into runs values (1)")
with socket.create_connection(("127.0.0.1", {port})):
    pass
step = torch.compile(lambda x: x.sin(), backend="eager")
for batch in DataLoader(torch.ones(4, 2), num_workers=2):
    step(batch)
"""


@pytest.mark.slow
@pytest.mark.skipif(not confinement.is_possible(), reason="this system has no Landlock")
def test_the_copies_of_a_script_change_nothing_outside_and_leave_nothing(tmp_path, monkeypatch):
    import socket
    import sqlite3

    Path("home").mkdir()
    temporary = tempfile.mkdtemp()  # `tmp_path` is too long for the name of a loader's socket
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = HARMFUL.format(home=str(tmp_path / "home"), port=server.getsockname()[1])
        Path("train.py").write_text(text)
        monkeypatch.setenv("TMPDIR", temporary)
        facts, log = run("train.py", "--workers", "1")
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()
    assert facts["error"].startswith("Nothing fails in 4 compiled calls"), log
    assert "took --workers" in log
    assert Path("home/log").read_text() == "started\nshell\n"
    assert sqlite3.connect("home/db").execute("select * from runs").fetchall() == [(1,)]
    assert not list(Path(temporary).glob("graphmin*"))
    shutil.rmtree(temporary)


RANKS = """
import torch, model
torch.distributed.init_process_group("gloo")
model.main(-1 if torch.distributed.get_rank() else 1)
torch.distributed.barrier()
"""


@pytest.mark.slow
@pytest.mark.thorough
def test_under_torchrun_the_finding_names_its_rank_and_no_launcher_speaks():
    Path("train.py").write_text(RANKS)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    facts, log = run("--", *torchrun, "train.py")
    assert facts["operators"] == ["relu"] and "Traceback" not in log
    assert [each["processes"] for each in facts["watched"]["findings"]] == [["rank 1"]]


@pytest.mark.slow
def test_a_python_with_another_torch_runs_undisturbed_and_is_named():
    Path("other/torch").mkdir(parents=True)
    Path("other/torch/__init__.py").write_text("__version__ = '1.13'")
    Path("other/torch/_dynamo.py").touch()
    Path("other/sitecustomize.py").write_text("print('THEIRS')")
    line = f'PYTHONPATH="$PYTHONPATH:other" {sys.executable} -c "import torch._dynamo"'
    facts, log = run("--", "sh", "-c", line)
    assert facts["exit_code"] == 5 and "it has torch 1.13" in facts["error"] and "THEIRS" in log


@pytest.mark.slow
@pytest.mark.skipif(not confinement.is_possible(), reason="this system has no Landlock")
def test_a_script_that_registers_its_backend_can_be_copied():
    Path("train.py").write_text(
        "import torch\nfrom torch._dynamo import register_backend\n"
        "@register_backend\ndef mine(gm, _):\n    return gm\n"
        "torch.compile(lambda x: x.sin(), backend='mine')(torch.ones(2))\n"
    )
    facts, log = run("train.py")
    assert facts["error"].startswith("Nothing fails"), log
