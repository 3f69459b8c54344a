import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
import torch
from torch._dynamo.repro.after_dynamo import generate_dynamo_fx_repro_string

import graphmin_widget as gw
from graphmin_widget import cli
from graphmin_widget.cli import viewing
from tests.helpers import has
from tests.importers.scripts import by_hand, saved

GRAPHMIN = str(Path(sys.executable).with_name("graphmin"))
MODEL = """\
import atexit, os, sys, time, torch

def model(x):
    return torch.relu((x.sin() + 1).cos() - 2).exp()

def rejects_relu(gm, inputs):
    if ".relu(" in gm.code:
        raise NotImplementedError("no relu")
    return gm

def stalls(gm, inputs):
    "Holds the search up at its first small candidate."
    if os.path.exists("stall") and len(gm.graph.nodes) < 5:
        open("stalled", "w").close()
        time.sleep(600)
    return rejects_relu(gm, inputs)

def has_tan(gm, inputs):
    return ".tan(" in gm.code

if __name__ == "__main__":
"""
FAILING = "torch.compile(model, backend='relu_compile_error_TESTING_ONLY')(torch.randn(4))"


def script(*lines, name="train.py"):
    Path(name).write_text(MODEL + "".join(f"    {line}\n" for line in lines))
    return name


def pytorchs_script(before=""):
    module = torch.fx.symbolic_trace(lambda x: (torch.relu(x.sin()).cos(),))
    backend = "relu_compile_error_TESTING_ONLY"
    text = generate_dynamo_fx_repro_string(module, [torch.randn(4)], backend)
    Path("from_report.py").write_text(text.replace("        sin =", f"{before}        sin =", 1))
    return "from_report.py"


@pytest.fixture
def graphmin(capfd, monkeypatch):
    """The command in this process, which saves importing torch. Gives (code, stdout, stderr)."""

    def command(*arguments):
        stdout = os.dup(1)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["graphmin", *map(str, arguments)])
            patch.setattr(sys, "path", [*sys.path])
            patch.setattr(sys, "stdout", sys.stdout)
            patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
            cli.main()
        os.dup2(stdout, 1)
        os.close(stdout)
        out, err = capfd.readouterr()
        return ended.value.code or 0, json.loads(out) if "--json" in arguments else out, err

    return command


def wait_for(name, process):
    while not Path(name).exists():
        assert process.poll() is None
        time.sleep(0.05)


@pytest.mark.slow
def test_help_lists_the_commands_and_exit_codes_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "graphmin_widget", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("run", "resume", "show", "view", "Exit codes"))
    assert "typer" in done.stderr and "torch" not in done.stderr


@pytest.mark.slow
@pytest.mark.thorough
def test_a_script_gets_its_arguments_and_cannot_spoil_the_json():
    name = script(
        "print(sys.argv[1:]); os.system('echo from a child'); atexit.register(print, 'at exit')",
        "class Layer(torch.nn.Module): forward = lambda self, x: model(x)",
        FAILING.replace("model", "torch.nn.Sequential(Layer())"),
    )
    options = ["--json", "--epochs", "3", "--output", "out/small.py", "--", "--device", "theirs"]
    done = subprocess.run([GRAPHMIN, "run", name, *options], capture_output=True, text=True)
    facts = json.loads(done.stdout)
    assert (done.returncode, facts["outcome"], facts["source"]) == (0, "ok", "script")
    assert (facts["operators"], facts["state"]) == (["relu"], "done")
    assert "It reproduced in a new process" in Path("out/small.py").read_text()
    said = ["Running your program", "['--epochs', '3', '--device', 'theirs']", "a child", "at exit"]
    assert all(words in done.stderr for words in said)
    assert "-> 2 nodes" in done.stderr and "debug(caught)" not in done.stderr
    assert facts["notes"] == []  # a worker captured the script's own layer inside torch's container


@pytest.mark.slow
def test_ctrl_c_on_a_terminal_keeps_the_best_result_and_its_resume_command_finishes(graphmin):
    Path("stall").touch()
    name = script("torch.compile(model, backend='eager')(torch.randn(4))")
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [GRAPHMIN, "run", name, "--backend", "train.py:stalls", "--workers", "0"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    wait_for("stalled", process)
    Path("stall").unlink()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    screen = os.read(ours, 2**16).decode()
    os.close(ours)
    assert "→" in screen and "| 00:" in screen and "Traceback" not in screen
    _, *resume = shlex.split(screen.splitlines()[-1])
    assert (Path(resume[1]) / "repro.py").exists()

    code, facts, _ = graphmin("resume", resume[1], "--json")
    assert code == 1 and "--backend FILE.py:NAME" in facts["error"]
    code, facts, _ = graphmin(*resume, "--json")
    assert (code, facts["operators"], facts["source"]) == (0, ["relu"], "run")
    code, text, _ = graphmin("show", resume[1])
    assert code == 0 and "done" in text and "NotImplementedError" in text


def test_sigterm_during_the_script_is_reported_even_if_the_script_swallows_it(graphmin):
    terminate = f"os.kill(os.getppid(), {signal.SIGTERM:d})"
    name = script(
        "__import__('signal').signal(15, lambda *_: sys.exit(0))", terminate, "time.sleep(600)"
    )
    code, facts, _ = graphmin("run", name, "--json")
    assert (code, facts["outcome"]) == (143, "terminated")


def test_a_spent_budget_ends_even_a_script_that_is_waiting(graphmin):
    code, facts, _ = graphmin("run", script("time.sleep(600)"), "--budget", "0.2s", "--json")
    assert (code, facts["outcome"]) == (4, "budget") and "no result" in facts["error"]


@pytest.mark.slow
def test_wrong_numbers_are_found_after_the_script_has_exited(graphmin, warm_server):
    name = script(FAILING.replace("compile_error", "accuracy_error"), "sys.exit(2)")
    code, facts, _ = graphmin("run", name, "--json")
    assert (code, facts["failure"]["kind"], facts["operators"]) == (0, "mismatch", ["relu"])


def test_a_script_that_would_crash_is_stopped_before_the_call(graphmin):
    name = script("torch.compile(model, backend=lambda *_: os.abort())(torch.randn(4))")
    options = ["--call", "1", "--backend", "eager", "--check", "train.py:has_tan"]
    code, facts, log = graphmin("run", name, *options, "--json")
    assert code == 3 and "your check returned False" in facts["error"]
    assert "before compiled call 1" in log


FRAGILE = """\
import os, time, torch

@torch.library.custom_op("cli::fragile", mutates_args=())
def fragile(x: torch.Tensor) -> torch.Tensor:
    if x.max() > 50:
        {}
    return x + 1

fragile.register_fake(torch.empty_like)
print("STARTED", flush=True)
model = torch.compile(lambda x: fragile(x.abs()).cos(), backend="eager")
for scale in (1, 1, 1000, 1):
    model(torch.rand(2) * scale + scale)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [("os.abort()", "crash"), pytest.param("time.sleep(600)", "hang", marks=pytest.mark.thorough)],
)
def test_a_crash_or_hang_in_a_later_call_is_found_without_its_number(graphmin, fault, kind):
    Path("train.py").write_text(FRAGILE.format(fault))
    code, facts, log = graphmin("run", "train.py", "--timeout", "8", "--json")
    assert (code, facts["failure"]["kind"], facts["operators"]) == (
        0,
        kind,
        ["cli.fragile.default"],
    )
    assert facts["watched"]["failed_at"]["call"] == 3 and log.count("STARTED") == 1


@pytest.mark.slow
def test_a_crash_outside_compiled_code_is_reported(graphmin):
    code, facts, log = graphmin("run", script("os.abort()"), "--json")
    assert code == 1 and "died of SIGABRT before" in facts["error"]
    assert 'train.py", line' in log


DDP = """\
import torch
from torch import nn

def backend(gm, _):
    for node in gm.graph.find_nodes(op="call_function", target=torch.relu):
        node.target = torch.abs
    gm.recompile()
    return gm

class Net(nn.Linear):
    def forward(self, x, shift):
        return torch.relu(super().forward(x).tanh() + shift)

torch.distributed.init_process_group("gloo")
model = torch.compile(nn.parallel.DistributedDataParallel(Net(2, 2)), backend=backend)
for step in range(4):
    shift = -5.0 if (step, torch.distributed.get_rank()) == (2, 1) else 5.0
    model(torch.ones(2), torch.tensor(shift)).sum().backward()
"""


@pytest.mark.slow
@pytest.mark.thorough
def test_under_torchrun_the_rank_that_goes_wrong_writes_its_script():
    Path("train.py").write_text(DDP)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*torchrun, "-m", "graphmin_widget", "run", "train.py", "--output", "repro.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "It reproduced" in Path("repro_rank1.py").read_text(), done.stderr
    assert "Found in   the 3rd call" in done.stdout and not Path("repro.py").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("pass", 3, "without compiling or exporting anything"),
        (
            "torch.compile(model, backend='eager')(torch.ones(1)); sys.exit('accuracy too low')",
            5,
            "the program ended with status 1",
        ),
        ("import absent", 1, "ModuleNotFoundError before"),
        (
            "torch.compile(model, backend='eager')(torch.ones(1))",
            3,
            "Nothing fails in 1 compiled call",
        ),
    ],
)
def test_a_script_with_nothing_to_shrink_says_why(graphmin, line, code, words):
    ended, facts, log = graphmin("run", script(line), "--json", "--workers", "0")
    assert ended == facts["exit_code"] == code
    assert words in facts["error"] and words in log and "gw.capture" not in log
    assert facts["watched"]["calls"] == ("compile" in line)
    assert words in graphmin("show", facts["run_dir"])[1]


@pytest.mark.slow
def test_pytorchs_script_is_read_and_shrunk(graphmin, warm_server):
    name = pytorchs_script()
    code, facts, _ = graphmin("show", name, "--json")
    assert (code, facts["state"], facts["nodes"], facts["run_dir"]) == (0, "unconfirmed", 5, None)
    code, text, log = graphmin("run", name, "--run-dir", "run")
    assert code == 0 and "without running it" in log
    assert "2, down from 4" in text and "torch.relu" in text and str(Path("run/repro.py")) in text
    code, text, _ = graphmin("explain", "run")
    assert code == 0 and "It first fails in" in text and Path("run/repro.py").read_text() in text


def test_an_unfinished_run_from_pytorchs_script_names_its_latest_checkpoint(graphmin):
    minimizer = gw.load(pytorchs_script(), check=has("relu"), run_dir="run")
    minimizer.run(until_success=True)
    minimizer.close()
    [saved_script] = Path("run/checkpoints").absolute().iterdir()
    assert graphmin("show", "run", "--json")[1]["repro"] == str(saved_script)


def test_a_graph_for_an_absent_device_names_the_option_that_moves_it(graphmin):
    path = saved(by_hand(after="args = [((4,), (1,), torch.float32, 'cuda:99')]"))
    code, _, log = graphmin("run", path)
    assert code == 1 and "cuda:99" in log and "--device" in log


@pytest.mark.parametrize("line", ["open('ran', 'w')", "open('ran', 'w'); )"])
def test_a_refused_or_broken_file_of_pytorchs_is_not_run(graphmin, line):
    name = pytorchs_script(f"        {line}\n")
    code, facts, _ = graphmin("run", name, "--json")
    assert (code, facts["source"]) == (1, "files") and "line" in facts["error"]
    assert not Path("ran").exists()


def test_a_log_is_shown_without_its_control_characters_and_cannot_be_run(graphmin):
    Path("log.txt").write_text("ValueError('\\x1b]0;title\\x07')\nStarted off with 9 nodes\n")
    code, text, _ = graphmin("show", "log.txt")
    assert code == 0 and "ValueError" in text and "\x1b" not in text
    code, _, log = graphmin("run", "log.txt")
    assert code == 1 and "no graphs" in log


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run"], 2, "Missing"),
        (["run", "train.py", "--budget", "soon"], 2, "--budget"),
        (["run", "train.py", "--check", "wrong"], 2, "Unknown check"),
        (["run", "--wrong", "train.py"], 2, "--wrong"),
        (["run", "train.py", "--setup", "train.py:absent"], 1, "defines no absent"),
        (["show", "absent"], 1, "There is no absent"),
        (["resume", "train.py"], 1, "train.py"),
    ],
)
def test_mistakes_are_reported_as_json_and_run_no_script(graphmin, arguments, code, words):
    script("open('ran', 'w')")
    ended, facts, _ = graphmin(*arguments, "--json")
    assert ended == code and words in facts["error"] and not facts["error"].startswith("Error")
    assert not Path("ran").exists()


def test_the_path_stays_text_in_the_notebook(graphmin, monkeypatch):
    path = Path(pytorchs_script()).rename("a'\"); open('ran', 'w') #\n{é}.py")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(Path("data").absolute()))
    cells, opened = [], []
    monkeypatch.setattr(
        viewing, "_serve", lambda at, _: cells.extend(nbformat.read(at / "graphmin.ipynb", 4).cells)
    )
    assert graphmin("view", path)[0] == 0
    monkeypatch.setattr("graphmin_widget.api.debug", opened.append)
    exec(cells[0].source, {})
    assert opened == [str(path.absolute())] and not Path("ran").exists()
