"""The workers of CUDA, macOS and Windows, from the model to the script, on the CPU."""

import os
import time

import pytest
import torch
from torch import fx

import graphmin_widget as gw
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.spawned import Spawned
from tests.helpers import breaks_relu, operators, run_script


@pytest.fixture(autouse=True)
def _spawn(monkeypatch):
    monkeypatch.setenv("GRAPHMIN_START_METHOD", "spawn")


def model(x):
    return torch.relu(x - 1).sin()


def when_relu_gets_a_three(act):
    """Simpler inputs pass, since each candidate that fails costs an interpreter."""

    def backend(gm, example_inputs):
        has_relu = any(node.target is torch.relu for node in gm.graph.nodes)
        return (lambda x: act() if x == 3 else gm(x)) if has_relu else gm

    return backend


def test_the_start_method_can_be_chosen(monkeypatch):
    assert isinstance(pool_for(None, "cpu", None), Spawned)
    monkeypatch.setenv("GRAPHMIN_START_METHOD", "thread")
    with pytest.raises(gw.GraphminError, match="Set it to spawn"):
        pool_for(None, "cpu", None)


@pytest.mark.slow
def test_an_exception_is_shrunk_to_a_script_that_raises_it():
    result = gw.minimize(
        model, torch.randn(4), backend="relu_compile_error_TESTING_ONLY", workers=1
    )
    assert (result.failure.kind, operators(result.graph_module)) == ("exception", ["relu"])
    status, output = run_script(result.run_dir / "repro.py")
    assert status and "ReluCompileError" in output


@pytest.mark.slow
@pytest.mark.usefixtures("scripts_in_forks")
@pytest.mark.thorough
def test_a_mismatch_is_shrunk_by_two_workers():
    result = gw.minimize(model, torch.randn(4), backend=breaks_relu, workers=2)
    assert (result.failure.kind, operators(result.graph_module)) == ("mismatch", ["relu"])


@pytest.mark.slow
@pytest.mark.usefixtures("scripts_in_forks")
@pytest.mark.parametrize(
    ("kind", "act", "timeout"),
    [("crash", os.abort, None), ("hang", lambda: time.sleep(600), 3)],
)
@pytest.mark.thorough
def test_a_failure_that_costs_a_worker_each_time_is_shrunk(kind, act, timeout, monkeypatch):
    monkeypatch.setattr("graphmin_widget.reduce.flakiness._CONFIRMING_QUERIES", 1)
    gm = fx.symbolic_trace(lambda x: torch.relu(x).sin())
    inputs, backend = torch.tensor(3.0), when_relu_gets_a_three(act)
    result = gw.minimize(gm, inputs, backend=backend, workers=1, timeout=timeout)
    assert (result.failure.kind, operators(result.graph_module)) == (kind, ["relu"])
