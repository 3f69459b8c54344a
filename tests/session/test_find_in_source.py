"""Shrinking Python. The bugs are planted in Dynamo, or in a backend that keeps stale code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import graphmin_widget as gw
from tests.helpers import run_script

pytestmark = pytest.mark.slow


def forgets_guards():
    import torch._dynamo.guards

    torch._dynamo.guards.GuardBuilder.EQUALS_MATCH = lambda *args, **kwargs: None


def drops_appends():
    import torch._dynamo.side_effects

    torch._dynamo.side_effects.SideEffects.codegen_update_mutated = lambda *args, **kwargs: None


class Inner(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = nn.Linear(4, 4), None

    def forward(self, h, mode):
        h = self.layer(h).tanh()
        if self.seen is not None:
            self.seen.append(mode)
        if mode == "double":
            h = h * 2
        return h.erf()


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.inner = nn.Linear(4, 4), Inner()

    def forward(self, x, mode="plain"):
        return self.inner(self.before(x).sigmoid(), mode)


@pytest.mark.thorough
def test_a_sequence_of_calls_is_shrunk_to_the_two_that_show_a_stale_guard(monkeypatch):
    calls = [(torch.randn(3, 4), mode) for mode in ["plain"] * 5 + ["double"]]
    result = gw.minimize(Outer(), calls=calls, backend="eager", setup=forgets_guards)
    assert result.graph_module is None and result.failure.kind == "mismatch"
    assert result.source.count("compiled(") == 2 and "Outer" not in result.source
    assert "Linear" not in result.source and result.write_repro().verified
    assert run_script("repro.py", TORCHDYNAMO_DISABLE="1")[0] == 0

    opened = gw.load(result.run_dir, setup=forgets_guards)
    assert opened.result.source == result.source
    assert opened.rerun([0])[0].verdict == "same"
    monkeypatch.setenv("GRAPHMIN_KEY_FILE", "key of another user")
    with pytest.raises(gw.GraphminError, match="trust=True"):
        gw.load(result.run_dir, setup=forgets_guards).rerun([0])
    assert gw.load(result.run_dir, setup=forgets_guards, trust=True).rerun([0])[0].verdict == "same"
    assert result.write_html("run.html").exists()
    assert result.explain().first_failing_stage == "Dynamo"


@pytest.mark.thorough
def test_a_dropped_side_effect_on_the_module_is_found():
    model = Outer()
    model.inner.seen = []
    result = gw.minimize(model, torch.randn(3, 4), backend="eager", setup=drops_appends)
    assert "seen.append" in result.source and "tanh" not in result.source


def test_a_graph_break_is_shrunk_to_its_line_with_dynamos_reason():
    minimizer = gw.Minimizer(gw.examples.graph_break)
    names = {node.target: node.name for node in minimizer.progress.checkpoint.case.graph.nodes}
    minimizer.pin([names["scores = self.score(x).sigmoid()"]])
    assert minimizer.try_removing([names["mixed = mixed / 2"]]).accepted and minimizer.undo()
    minimizer.unpin(minimizer.progress.pinned)
    result = minimizer.run()
    assert result.failure.title == "Graph break: Data-dependent branching"
    assert " if " in result.source and "expert" not in result.source
    assert result.write_repro().verified and "graphmin" not in result.source


def test_a_recompile_is_shrunk_to_two_calls_with_the_failed_guard():
    calls = [(torch.randn(3, 4), mode) for mode in ("plain", "plain", "other")]
    result = gw.minimize(Outer(), calls=calls, backend="eager", check="recompile")
    assert "mode == " in result.failure.title and result.source.count("compiled(") == 2
    assert result.write_repro().verified
    with pytest.raises(gw.NothingFails, match="pass calls="):
        gw.minimize(Outer(), torch.ones(1, 4), backend="eager", check="recompile")


SCRIPT = """
import pathlib, torch

def helper(x):
    return (x + 1).tanh()

@torch.compile(backend="eager", fullgraph=True)
def step(x):
    x = helper(x)
    print(x)
    return x.erf()

log = pathlib.Path({log!r})
log = log.with_suffix(".txt")
log.write_text(pathlib.Path("data.txt").read_text())
pathlib.Path("data.txt").write_text("changed " + log.read_text())
step(torch.ones(2))
"""


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.thorough
def test_a_script_is_shrunk_in_a_scratch_folder_and_its_files_are_left_alone(tmp_path, once):
    Path("data.txt").write_text("data")
    Path("train.py").write_text(text := SCRIPT.format(log=str(tmp_path / "log.keep")))
    command = [sys.executable, "-m", "graphmin_widget", "run", "train.py", "--json"]
    done = subprocess.run([*command, *["--once"] * once], capture_output=True, text=True)
    code = json.loads(done.stdout)["code"]
    assert "print(" in code and "tanh" not in code and "write_text" not in code
    assert "Running the Python" in done.stderr
    assert Path("train.py").read_text() == text and not Path("log.keep").exists()
    assert Path("data.txt").read_text() == "changed data"
