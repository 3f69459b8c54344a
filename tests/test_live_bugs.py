"""Real PyTorch bugs, buried in models. `python -m benchmarks.real` runs all of them."""

import re
import signal

import pytest
import torch

import graphmin_widget as gw
from benchmarks.bugs import BUGS
from benchmarks.hosts import bury, is_live
from tests.helpers import operators, run_script


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("index_put_softmax", marks=pytest.mark.thorough),
        pytest.param("dynamic_adaptive_pool", marks=pytest.mark.thorough),
        pytest.param("strided_input_mutation", marks=pytest.mark.thorough),
        "trunc_div_sigfpe",
    ],
)
def test_a_buried_bug_ends_as_a_short_script_that_shows_it(name, warm_server):
    bug = BUGS[name]
    try:
        with torch.no_grad():
            result = gw.minimize(*bury(bug), **bug.settings)
    except gw.NothingFails:
        if is_live(bug):
            raise
        pytest.skip(f"torch {torch.__version__} has fixed {name}")
    repro = result.write_repro()
    assert len(operators(result.graph_module)) <= bug.ops
    assert result.failure.suspects
    assert len(repro.text.splitlines()) <= 30
    status, output = run_script(repro)
    assert status != 0
    assert re.search(bug.shows, output + (signal.Signals(-status).name if status < 0 else ""))
