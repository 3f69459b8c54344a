import os
import shutil

import pytest
import torch
from torch import fx, nn

import graphmin_widget as gw
from tests.helpers import chain, has, rejects_relu, run_script

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("scripts_in_forks")]


def test_exact_values_go_into_a_file_that_moves_with_the_script(tmp_path):
    x = torch.rand(300, 300) + 1
    x[200, 100] = 0
    m = gw.Minimizer(lambda x: 1 / x, x, backend=None, check="nan", workers=0)
    repro = m.result.write_repro("out/bug.py")
    assert repro.verified
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["bug.py", "bug_inputs.pt"]
    shutil.move("out", "moved")
    assert "nan or infinity came out" in run_script("moved/bug.py")[1]


def test_random_inputs_are_used_when_they_fail_too(tmp_path):
    m = gw.Minimizer(torch.relu, torch.randn(50, 50), backend=rejects_relu, workers=0)
    assert "torch.randn(50, 50)" in m.result.write_repro().text
    assert not (tmp_path / "repro_inputs.pt").exists()


def test_submodules_are_rebuilt_with_their_weights():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.conv = nn.Linear(3, 30), nn.Conv1d(2, 2, 3, padding="same")

        def forward(self, x):
            return (self.conv(self.linear(x)) - 100).log()

    m = gw.Minimizer(
        fx.symbolic_trace(Odd()), torch.ones(2, 3), backend=None, check="nan", workers=0
    )
    repro = m.result.write_repro()
    assert repro.verified
    assert "torch.nn.Linear(in_features=3, out_features=30, bias=True)" in repro.text
    assert "nan or infinity came out" in run_script(m.result.run_dir / "original.py")[1]


def test_a_check_is_carried_as_source_with_what_it_uses():
    result = gw.minimize(*chain(4), check=has("sin"))
    assert result.write_repro().verified
    assert run_script("repro.py") == (1, "the check fails\n")


def test_code_that_cannot_be_carried_leaves_a_marked_gap():
    secret = object()
    result = gw.minimize(*chain(4), check=lambda gm, _: secret and "sin(" in gm.code)
    with pytest.warns(UserWarning, match="not verified"):
        repro = result.write_repro()
    assert not repro.verified
    assert "# TODO: define" in repro.text


@pytest.mark.thorough
def test_an_earlier_checkpoint_is_written_when_the_smallest_graph_fails_only_here():
    here = os.getpid()

    def backend(gm, _):
        if "relu" in gm.code and (os.getpid() == here or "cos" in gm.code):
            raise NotImplementedError("relu")
        return gm

    result = gw.minimize(lambda x: x.relu().cos(), torch.ones(1), backend=backend, workers=0)
    with pytest.warns(UserWarning, match="earlier checkpoint"):
        repro = result.write_repro()
    assert repro.verified
    assert ".cos()" in repro.text
    assert "cos" not in result.graph_module.code


def test_inputs_do_not_overwrite_the_names_of_the_script_or_of_carried_code():
    scale = 2

    def backend(gm, _):
        if isinstance(scale, int) and "relu" in gm.code:
            raise ValueError("scaled relu")
        return gm

    def model(scale, outputs):
        return (scale * outputs).relu()

    inputs = torch.ones(1), torch.ones(1, requires_grad=True)
    m = gw.Minimizer(model, inputs, backend=backend, backward=True, workers=0)
    assert m.result.write_repro().verified


def test_zero_tolerances_reach_the_script():
    def backend(gm, _):
        return lambda x: [gm(x)[0] + 2e-7]

    exact = gw.checks.mismatch(rtol=0, atol=0)
    m = gw.Minimizer(lambda x: x * 1, torch.ones(1), backend=backend, check=exact, workers=0)
    assert "rtol=0, atol=0" in m.script()
