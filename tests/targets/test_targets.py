import pytest
import torch

import graphmin_widget as gw
from graphmin_widget import targets
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.kinds import check_of
from graphmin_widget.targets.target import Target
from tests.helpers import operators, rejects_relu, run_python, run_script

pytestmark = pytest.mark.usefixtures("scripts_in_forks")


@pytest.mark.parametrize(
    ("backend", "stages"),
    [
        (None, ["eager mode"]),
        ("torchscript", ["eager mode", "TorchScript"]),
        ("aot_eager", ["eager mode", "Dynamo", "AOTAutograd"]),
        (rejects_relu, ["eager mode", "Dynamo", "the backend `rejects_relu`"]),
    ],
)
def test_a_target_lists_its_stages(backend, stages):
    target = targets.target_of(Settings(backend))
    assert [*(stage.name for stage in target.earlier_stages()), target.name] == stages


def test_a_predicate_decides_alone_whatever_the_backend():
    assert not targets.target_of(Settings("inductor"), check_of(lambda *_: True)).compiles


class Rounding(Target):
    """A whole target: a "compiler" that rounds its inputs."""

    name = "rounding"

    @staticmethod
    def applies(settings, check):
        return settings.backend == "rounding"

    def expression(self, printer):
        return "(lambda *xs: fn(*map(torch.round, xs)))"


@pytest.mark.slow
def test_a_new_target_is_one_class_and_one_entry_in_the_list(monkeypatch):
    monkeypatch.setattr(targets, "TARGETS", (Rounding, *targets.TARGETS))
    gm = torch.fx.symbolic_trace(lambda x: x.sin().exp())
    result = gw.minimize(gm, torch.rand(3), backend="rounding", workers=0)
    assert result.failure.kind == "mismatch"
    assert len(operators(result.graph_module)) <= 1
    assert result.explain().first_failing_stage == "rounding"
    status, output = run_script(result.run_dir / "repro.py")
    assert status and "mismatch" in output


_LEAF_FUNCTION = """
import torch, graphmin_widget as gw
from torch import fx, nn

SCALE = 2
def scaled(x):
    return x * SCALE

class HoldsAnOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.op = torch.ops.aten.sin.default
    def forward(self, x):
        return self.op(x)

graph = fx.Graph()
value = graph.call_module("held", (graph.call_function(scaled, (graph.placeholder("x"),)),))
graph.output(graph.call_function(torch.relu, (value,)))
gm = fx.GraphModule({"held": HoldsAnOperator()}, graph)
m = gw.Minimizer(gm, torch.ones(2), backend="relu_accuracy_error_TESTING_ONLY")
print(m.result.failure.kind, m.progress.notes, m.result.write_repro("repro.py").verified)
"""


@pytest.mark.slow
def test_a_graph_can_call_the_main_scripts_own_functions_and_modules():
    assert run_python(_LEAF_FUNCTION).stdout.strip() == "mismatch () True"
