"""Every finding is listed with its line and count, is saved, and can be shrunk."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import graphmin_widget as gw
from graphmin_widget._torch import compiled
from tests.helpers import ROOT, breaks_relu, operators

pytestmark = pytest.mark.usefixtures("warm_server")


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x * self.steps


class BreaksInTraining(nn.Module):
    def forward(self, x):
        if self.training:
            print("training")
        return x.sin()


def test_calls_past_the_recompile_limit_are_counted_as_uncompiled():
    model = torch.compile(Counts(), backend="eager")
    with gw.capture() as caught:
        for _ in range(30):
            model(torch.ones(1))
    assert [(f.kind, f.count) for f in caught.findings] == [("recompile", 7), ("fallback", 22)]
    assert all("test_findings.py:" in finding.location for finding in caught.findings)
    with pytest.raises(gw.NothingFails, match=r"(?s)22 calls ran uncompiled.*findings\[0\]"):
        gw.minimize(caught)
    (minimizer := gw.Minimizer(caught.findings[0])).close()
    assert minimizer.result.failure.kind == "recompile" and minimizer.progress.watched.shrunk == 1


def test_a_break_that_needs_training_mode_is_found_after_the_model_has_left_it():
    model = torch.compile(BreaksInTraining(), backend="eager")
    with gw.capture() as caught:
        model(torch.ones(1))
        model.eval()(torch.ones(1))
    (minimizer := gw.Minimizer(caught, check="graph_break")).close()
    assert minimizer.result.failure.kind == "graph_break" and "print" in minimizer.result.source


KILLED = """
import os, torch, graphmin_widget as gw
from tests.helpers import breaks_relu
with gw.capture():
    torch.compile(lambda x: x.log(), backend="eager")(-torch.ones(2))
    torch.compile(lambda x: torch.relu(x.sin()), backend=breaks_relu)(-torch.ones(2))
    os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
def test_what_was_seen_survives_a_kill_and_each_finding_has_its_own_search(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    opened = gw.load("graphmin_runs")
    assert [f.kind for f in opened.progress.watched.findings] == ["nan", "mismatch"]
    result = gw.minimize(opened)
    assert operators(result.graph_module) == ["relu"]
    with monkeypatch.context() as another_user, pytest.raises(gw.GraphminError, match="trust=True"):
        another_user.setenv("GRAPHMIN_KEY_FILE", "key of another user")
        gw.minimize(result.run_dir, finding=1)
    other = gw.minimize(result.run_dir, finding=1)
    assert (other.failure.kind, other.run_dir) == ("nan", Path(result.run_dir, "findings", "1"))
    assert gw.load(result.run_dir).rerun([0])[0].verdict == "same"


def test_a_torch_whose_calls_go_unseen_is_called_unsupported(monkeypatch):
    monkeypatch.setattr(compiled, "watching", lambda _: pytest.MonkeyPatch.context())
    with gw.capture() as caught:
        torch.compile(lambda x: torch.relu(x), backend=breaks_relu)(-torch.ones(2))
    with pytest.raises(gw.GraphminError, match="is not supported") as raised:
        gw.minimize(caught)
    assert not isinstance(raised.value, gw.NothingFails)
