"""torch.export, AOTInductor and ONNX, with the real exporters."""

import importlib.util

import pytest
import torch
from torch import nn
from torch.export import Dim

import graphmin_widget as gw
from tests.helpers import operators, run_script

pytestmark = pytest.mark.slow


class Net(nn.Module):
    def __init__(self, middle=lambda self, h: h):
        super().__init__()
        self.first, self.last, self.middle = nn.Linear(4, 4), nn.Linear(4, 4), middle
        self.register_buffer("steps", torch.ones(1))
        self.total = torch.zeros(4)

    def forward(self, x):
        return self.last(self.middle(self, self.first(x).sin()).cos())


def counting(self, h):
    return h * self.steps.add_(1)


def patch_export(change):
    """Plants a bug: `change` gets the graph of each decomposed program."""
    decompose = torch.export.ExportedProgram.run_decompositions

    def planted(self, *args, **kwargs):
        program = decompose(self, *args, **kwargs)
        change(program.graph)
        program.graph_module.recompile()
        return program

    torch.export.ExportedProgram.run_decompositions = planted


def forgets_state():
    def change(graph):
        output = graph.output_node()
        for node in graph.find_nodes(op="placeholder"):
            if node.name.startswith("b_") and len(output.args[0]) > 1:
                output.args = ((node, *output.args[0][1:]),)

    patch_export(change)


def bakes_in_sizes():
    def change(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.div.Tensor):
            if isinstance(size := node.args[1], torch.fx.Node):
                node.update_arg(1, size.meta["val"].node.hint)

    patch_export(change)


@pytest.mark.thorough
def test_a_buffer_stays_a_buffer_and_a_module_with_state_is_run_several_times():
    result = gw.minimize(Net(counting), torch.randn(3, 4), backend="export", setup=forgets_state)
    assert result.failure.kind == "mismatch" and "add_" in operators(result.graph_module)
    repro = result.write_repro()
    assert repro.verified and 'self.register_buffer("steps"' in repro.text
    assert "for _ in range(2)" in repro.text and "linear" not in repro.text
    assert result.explain().first_failing_stage == "run_decompositions"


def test_a_violated_constraint_ends_at_the_call_that_fixed_the_size():
    def fixing(self, h):
        return h.reshape(h.size(0), 2, 2).flatten(1) + torch.ones(6, 4).cumsum(0) * h

    shapes = {"x": {0: Dim("batch", max=64)}}
    minimizer = gw.Minimizer(
        Net(fixing), torch.randn(6, 4), backend="export", dynamic_shapes=shapes
    )
    result = minimizer.run()
    (call,) = (node for node in minimizer.progress.best.case.graph.nodes if node.is_call)
    assert call.family in ("mul", "add") and "cumsum(0) * h" in call.facts.source
    assert 'Dim("batch' in result.source and result.write_repro().verified
    assert gw.load(result.run_dir).result.source == result.source


@pytest.mark.thorough
def test_a_bug_that_shows_only_at_another_size_is_found():
    keywords = {"backend": "export", "setup": bakes_in_sizes, "dynamic_shapes": ({0: Dim.DYNAMIC},)}
    result = gw.minimize(Net(lambda _, h: h / h.size(0)), torch.randn(6, 4), **keywords)
    assert operators(result.graph_module) == ["size", "div"]
    assert result.settings.example_scale == 0.5 and result.write_repro().verified


def test_a_healthy_export_is_watched_and_raises_no_alarm():
    with gw.capture() as caught:
        torch.export.export(Net(counting), (torch.randn(6, 4),), dynamic_shapes=({0: Dim.AUTO},))
    with pytest.raises(gw.NothingFails, match="Each export was made again"):
        gw.minimize(caught)


def test_a_branch_on_a_value_is_named_and_its_python_is_shrunk():
    def branching(self, h):
        return h if h.sum() > 0 else -h

    with gw.capture() as caught:
        torch.export.export(Net(branching), (torch.randn(3, 4),))
    result = gw.minimize(caught)
    assert "GuardOnDataDependent" in result.failure.title and "Linear" not in result.source
    assert " if " in result.source and result.write_repro().verified


def wrong_cos():
    import onnxscript.optimizer

    optimize = onnxscript.optimizer.optimize_ir

    def planted(model, *args, **kwargs):
        optimize(model, *args, **kwargs)
        for node in model.graph:
            node.op_type = "Sin" if node.op_type == "Cos" else node.op_type

    onnxscript.optimizer.optimize_ir = planted


@pytest.mark.thorough
def test_an_onnx_export_is_noticed_shrunk_and_blamed_on_the_optimizer():
    with gw.capture() as caught:
        torch.onnx.export(Net().eval(), (torch.randn(3, 4),), dynamo=True, verbose=False)
    result = gw.minimize(caught, setup=wrong_cos)
    assert (result.settings.backend, operators(result.graph_module)) == ("onnx", ["cos"])
    why = result.explain()
    assert why.first_failing_stage == "the ONNX optimizer" and "Sin(" in why.generated_code
    assert why.workaround.advice == "Export with `optimize=False`."
    report = result.bug_report()
    assert "[ONNX]" in report and "onnxruntime: " in report and "It reproduced" in report


def test_onnx_says_how_to_install_it_and_bad_settings_are_named(monkeypatch):
    model, x = Net(), torch.ones(1, 4)
    with pytest.raises(gw.GraphminError, match="dynamic_shapes"):
        gw.minimize(model, x, dynamic_shapes=({0: Dim.AUTO},))
    with pytest.raises(gw.GraphminError, match="backward"):
        gw.minimize(model, x, backend="export", backward=True)
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n, *_: "onnx" not in n and find(n))
    with pytest.raises(gw.GraphminError, match=r'pip install "graphmin-widget\[onnx\]"'):
        gw.minimize(model, x, backend="onnx")


def test_an_error_in_aotinductor_is_shrunk_without_building_a_package():
    model = Net(lambda _, h: torch.ops.aten._foobar(h))
    result = gw.minimize(model, torch.randn(3, 4), backend="aoti")
    assert operators(result.graph_module) == ["_foobar"] and result.failure.during == "codegen"


@pytest.mark.thorough
def test_a_wrong_result_from_aotinductor_gives_a_script():
    options = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
    result = gw.minimize(
        Net(lambda _, h: h.relu()), torch.randn(3, 4), backend="aoti", options=options
    )
    assert operators(result.graph_module) == ["relu"]
    status, output = run_script(result.run_dir / "repro.py")
    assert status and "mismatch" in output
