"""Each kind of failure, from the user's call to a script that shows it."""

import ctypes
import os
import signal
import time
import warnings

import pytest
import torch
import torch._inductor.config
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import graphmin_widget as gw
from tests.helpers import breaks_relu, operators, rejects_relu, run_script

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_server", "scripts_in_forks")]


def model(x):
    return torch.relu(x.sin() * 2).cos().exp() + x


def finished(*args, **keywords):
    result = gw.minimize(*args, **keywords)
    repro = result.write_repro()
    assert (repro.verified, repro.note) == (True, "")
    return result, repro


def when_it_has_relu(action):
    def backend(gm, _):
        if any(node.target is torch.relu for node in gm.graph.nodes):
            action()
        return gm

    return backend


def test_an_exception_in_eager_mode():
    def lookup(x, index):
        return x.sin()[index + 5].cos()

    result, repro = finished(lookup, (torch.randn(4), torch.tensor([0, 1])))
    assert (result.settings.backend, len(result.graph_module.graph.nodes)) == (None, 4)
    assert "IndexError" in run_script(repro)[1]


def test_a_shape_error_that_dynamo_gives_no_graph_for():
    net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(5, 2), nn.Tanh())
    result, _ = finished(net, torch.randn(2, 3))
    assert operators(result.graph_module) == ["linear"]
    assert "shapes cannot be multiplied" in result.failure.text


def test_a_wrong_result_from_inductor_ends_with_the_option_that_causes_it():
    changes = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy", "epilogue_fusion": False}
    with torch._inductor.config.patch(changes):
        result, repro = finished(model, torch.randn(20), options={"size_asserts": False})
    assert operators(result.graph_module) == ["relu"]
    assert result.failure.text.startswith("mismatch")
    assert list(result.settings.config) == [
        "torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY"
    ]
    assert result.settings.options == {}
    status, output = run_script(repro)
    assert status == 1
    assert "AssertionError: mismatch" in output
    assert run_script(repro, TORCHDYNAMO_DISABLE="1")[0] == 0


@pytest.mark.parametrize(
    "bug", ["compile_error", pytest.param("runtime_error", marks=pytest.mark.thorough)]
)
def test_generated_code_that_does_not_build_or_run(bug):
    options = {"cpp.inject_relu_bug_TESTING_ONLY": bug}
    result, _ = finished(model, torch.randn(20), options=options)
    assert operators(result.graph_module) == ["relu"]


def test_a_wrong_result_behind_dropout_is_found():
    def net(x):
        return torch.relu(nn.functional.dropout(x, 0.5) - 1).sin()

    result, _ = finished(net, torch.randn(20), backend=breaks_relu)
    assert operators(result.graph_module) == ["relu"]


def test_a_nan():
    def net(x):
        return (x.cos() - 2).log().sin() * 2

    result, repro = finished(net, torch.randn(30), backend=None, check="nan")
    assert (result.failure.kind, operators(result.graph_module)) == ("nan", ["log"])
    assert run_script(repro)[0] == 1


def test_a_crash_is_named_with_its_stack_and_the_script_dies_alike():
    def segfault():
        ctypes.string_at(0)

    result, repro = finished(model, torch.randn(3), backend=when_it_has_relu(segfault))
    assert (result.failure.kind, operators(result.graph_module)) == ("crash", ["relu"])
    assert "SIGSEGV" in result.failure.text
    assert "in segfault" in result.failure.text
    assert run_script(repro)[0] == -signal.SIGSEGV


def test_a_crash_during_capture():
    @torch.library.custom_op("kinds::abort", mutates_args=())
    def abort(x: torch.Tensor) -> torch.Tensor:
        os.abort()

    abort.register_fake(lambda x: x.clone())
    result, _ = finished(lambda x: abort(x.sin()).cos(), torch.randn(3), backend="eager")
    assert operators(result.graph_module) == ["abort"]
    assert "SIGABRT" in result.failure.text


@pytest.mark.thorough
def test_a_hang():
    def sleep():
        time.sleep(600)

    m = gw.Minimizer(model, torch.randn(1), backend=when_it_has_relu(sleep), timeout=3)
    assert "in sleep" in m.result.failure.text
    result = m.run()
    assert (result.failure.kind, operators(result.graph_module)) == ("hang", ["relu"])
    assert result.write_repro().verified


@pytest.mark.thorough
def test_a_repeated_python_warning_is_shown_once_with_its_count():
    def warn():
        for number in range(3):
            warnings.warn(f"slow path {number}", RuntimeWarning, stacklevel=1)

    check = gw.checks.warning(match="slow path")
    result, repro = finished(model, torch.randn(3), backend=when_it_has_relu(warn), check=check)
    assert result.failure.text == "RuntimeWarning: slow path 0\n(repeated 3 times)"
    assert operators(result.graph_module) == ["relu"]
    assert run_script(repro)[0] == 1


def test_a_warning_on_stderr_is_found_and_kept_out_of_the_cell(capfd):
    def warn():
        os.write(2, b"[W1225 09:00:00.1 fuser.cpp:12] Warning: falling back\n" * 50)

    result, _ = finished(model, torch.randn(3), backend=when_it_has_relu(warn), check="warning")
    assert result.failure.text == "Warning: falling back\n(repeated 50 times)"
    assert "fuser.cpp" not in capfd.readouterr().err


@pytest.mark.thorough
def test_torchscript_is_run_until_it_has_specialised_and_fused():
    def fuse_on_the_cpu():
        torch._C._jit_override_can_fuse_on_cpu(True)
        torch._C._jit_set_te_must_use_llvm_cpu(False)

    def net(x, y):
        return (x * y - 9).log().sin() * 2

    inputs = torch.randn(30), torch.randn(30)
    m = gw.Minimizer(net, inputs, backend="torchscript", check="nan", setup=fuse_on_the_cpu)
    assert "TypeCheck" in m.result.optimized_graph
    assert "TensorExprGroup" in m.result.optimized_graph
    assert operators(m.run().graph_module) == ["log"]
    assert m.result.write_repro().verified


@pytest.mark.parametrize("trace", [torch.fx.symbolic_trace, lambda m: make_fx(m)(torch.ones(2))])
def test_healthy_fx_graphs_can_be_scripted(trace):
    gm = trace(nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)))
    with pytest.raises(gw.NothingFails):
        gw.minimize(gm, torch.ones(2), backend="torchscript", workers=0)


@pytest.mark.thorough
def test_a_lowering_patched_by_setup_is_used_and_travels_in_the_script():
    def setup():
        from torch._inductor.lowering import lowerings

        def refuse(x):
            raise NotImplementedError("no cos today")

        lowerings[torch.ops.aten.cos.default] = refuse

    result, repro = finished(model, torch.randn(3), setup=setup)
    assert operators(result.graph_module) == ["cos"]
    assert "no cos today" in repro.text


def test_match_narrows_an_exception():
    with pytest.raises(gw.NothingFails, match="NotImplementedError"):
        gw.minimize(model, torch.ones(1), backend=rejects_relu, check=gw.checks.exception("other"))
