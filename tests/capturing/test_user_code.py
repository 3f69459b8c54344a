"""Code as users have it, through real workers. The backend rejects `relu`."""

import threading

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import graphmin_widget as gw
from tests.helpers import operators, rejects_relu, run_python, run_script

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_server", "scripts_in_forks")]


def shrunk(model, inputs=None, **keywords):
    m = gw.Minimizer(model, inputs, **keywords)
    result = m.run()
    assert m.progress.notes == ()  # so it ran in workers, and its script reproduced
    return result


def ends_at_relu(model, inputs=None, **keywords):
    result = shrunk(model, inputs, **({"backend": rejects_relu} | keywords))
    assert operators(result.graph_module) == ["relu"]


def test_a_hugging_face_model_called_with_keywords():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=50, num_hidden_layers=2, hidden_act="relu", **sizes)
    tokens = torch.randint(0, 50, (2, 6))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    ends_at_relu(transformers.BertForMaskedLM(config), inputs)


def test_nested_arguments_graph_breaks_and_blocks():
    def model(batch, *, scale):
        x = batch["x"][0].sin() * scale
        print("a graph break")
        with torch.no_grad(), torch.autocast("cpu"):
            y = (x @ x).relu()
        torch._dynamo.graph_break()
        return {"out": [y + batch["x"][1]], "n": 1}

    ends_at_relu(model, ({"x": [torch.randn(3, 3), torch.randn(3)]},), kwargs={"scale": 2.5})


@pytest.mark.thorough
def test_a_function_without_arguments_leaves_its_model_untouched():
    net = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.ReLU())
    for workers in (None, 0):
        ends_at_relu(lambda: net(torch.randn(4, 3)), workers=workers)
        assert net[0].num_batches_tracked == 0
        assert not net[0].running_mean.any()


@pytest.mark.parametrize("wrap", ["module", "function", "in place"])
def test_a_compiled_model_brings_its_settings(wrap):
    net = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    keywords = {"backend": rejects_relu, "dynamic": True}
    if wrap == "in place":
        net.compile(**keywords)
    else:
        net = torch.compile(net if wrap == "module" else lambda x, f=net: f(x), **keywords)
    m = gw.Minimizer(net, torch.randn(2, 3))
    assert (m.result.settings.backend, m.result.settings.dynamic) == (rejects_relu, True)
    assert m.progress.notes == ()


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x * 2).relu()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos()


@pytest.mark.parametrize("dynamic", [None, pytest.param(True, marks=pytest.mark.thorough)])
@pytest.mark.parametrize(
    "model",
    [
        lambda x: torch.cond(x.sum() > 0, lambda a: a.cos(), lambda a: a.sin().relu(), (x,)) + 1,
        lambda x: checkpoint(lambda a: a.sin().relu() * 2, x.exp(), use_reentrant=False).cos(),
        lambda x: Doubled.apply(x.sin()).cos(),
    ],
    ids=["cond", "checkpoint", "autograd function"],
)
def test_a_failure_inside_a_subgraph(model, dynamic):
    ends_at_relu(model, torch.randn(3, requires_grad=True), dynamic=dynamic)


def attends(q):
    from torch.nn.attention.flex_attention import flex_attention

    bias = q[0, 0, :, 0].cos()
    return flex_attention(q, q, q, lambda score, b, h, i, j: score + bias[j]).relu()


@pytest.mark.parametrize(
    ("model", "make_input"),
    [
        (attends, lambda: torch.randn(1, 2, 8, 16)),
        (torch.vmap(lambda row: row.sin().relu().sum()), lambda: torch.randn(3, 4)),
    ],
    ids=["flex attention", "vmap"],
)
@pytest.mark.thorough
def test_less_usual_calls_in_inference_mode(model, make_input):
    with torch.inference_mode():
        ends_at_relu(lambda x: model(x), (make_input(),))


@pytest.mark.thorough
def test_a_numpy_argument():
    ends_at_relu(lambda array: torch.from_numpy(array).relu(), (torch.ones(3).numpy(),))


def test_a_nan_in_code_that_dynamo_skips():
    def model(x):
        while x.sum() > 0:
            x = x - 1
        return x.log()

    assert operators(shrunk(model, torch.ones(2) / 2, backend=None, check="nan").graph_module) == [
        "log"
    ]


def test_an_exported_program_with_its_own_inputs():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
            self.second.weight = self.first.weight

        def forward(self, pair, shift):
            return {"y": self.second(self.first(pair[0] + pair[1]).relu()) + shift}

    pair = [torch.randn(2, 3), torch.randn(2, 3)]
    ends_at_relu(torch.export.export(Model(), (pair,), {"shift": torch.ones(3)}))


def test_aliased_inputs_stay_aliased_in_the_script():
    def forgets_aliasing(gm, _):
        return lambda *args: gm(*(arg.clone() for arg in args))

    def model(a, b):
        a.add_(1)
        return b.sin() * 2

    base = torch.randn(40)
    result = shrunk(model, (base[:30], base[10:]), backend=forgets_aliasing)
    assert operators(result.graph_module) == ["add_"]


def rejects_symbols(gm, example_inputs):
    is_dynamic = any(isinstance(value, torch.SymInt) for value in example_inputs)
    if is_dynamic and any(node.target == "cumsum" for node in gm.graph.nodes):
        raise NotImplementedError("cumsum of a symbolic size")
    return gm


@pytest.mark.thorough
def test_capture_records_a_failure_that_comes_only_on_a_recompile():
    net = nn.Linear(3, 3)
    step = torch.compile(lambda x: net(x).cumsum(0).sin(), backend=rejects_symbols)
    with gw.capture() as caught:
        for size in (4, 4, 5, 6):
            with torch.autocast("cpu"):
                step(torch.randn(size, 3))
    assert "cumsum" in str(caught.error)
    assert gw.Minimizer(caught).result.settings.state["autocast_cpu"] == torch.bfloat16
    result = shrunk(caught)
    assert operators(result.graph_module) == ["cumsum"]
    assert "mark_dynamic" in result.write_repro().text


def test_capture_records_a_failure_in_backward():
    def refuse(gm, _):
        if any("cos" in str(node.target) for node in gm.graph.nodes):
            raise NotImplementedError("cos in backward")
        return gm

    def backend(gm, inputs):
        from torch._dynamo.backends.common import aot_autograd

        return aot_autograd(fw_compiler=lambda gm, _: gm, bw_compiler=refuse)(gm, inputs)

    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x).sin().relu()

    net = torch.compile(Net(3, 3), backend=backend)
    with gw.capture() as caught:
        net(torch.randn(2, 3)).sum().backward()
    result = shrunk(caught)
    assert (operators(result.graph_module), result.settings.backward) == (["sin"], True)


def test_capture_finds_which_of_two_functions_fails_in_backward():
    def refuse(gm, _):
        raise NotImplementedError("no backward")

    def backend(gm, inputs):
        from torch._dynamo.backends.common import aot_autograd

        return aot_autograd(fw_compiler=lambda gm, _: gm, bw_compiler=refuse)(gm, inputs)

    net = torch.compile(lambda x: x.sin(), backend=backend)
    loss = torch.compile(lambda y: y.sum(), backend="eager")
    with gw.capture() as caught:
        loss(net(torch.ones(2, requires_grad=True))).backward()
    assert "no backward" in gw.Minimizer(caught).result.failure.text


@pytest.mark.parametrize("workers", [None, 0])
def test_a_training_step_leaves_gradients_and_pending_backwards_alone(workers):
    net, shift = nn.Linear(2, 2), torch.ones(2)
    pending = (net.bias * shift).sum()

    def step(x):
        net(x + shift.add_(1)).sum().backward()

    with pytest.raises(gw.NothingFails):
        gw.Minimizer(step, torch.ones(2), backend=None, check="nan", workers=workers)
    assert net.weight.grad is None
    pending.backward()
    assert net.bias.grad.tolist() == [1, 1]


def test_capture_lets_other_exceptions_through_and_says_when_it_saw_no_call():
    with pytest.raises(ZeroDivisionError), gw.capture():
        torch.compile(torch.sin, backend="eager")(torch.ones(1)).item() // 0
    with gw.capture() as caught:
        pass
    with pytest.raises(gw.GraphminError, match="inside the `with capture"):
        gw.minimize(caught)


@pytest.mark.thorough
def test_when_dynamo_fails_first_the_python_is_shrunk_to_the_users_line():
    def model(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y

    result = gw.minimize(torch.compile(model, fullgraph=True, backend="eager"), torch.ones(2))
    assert "torch._dynamo.graph_break()" in result.source and "sin" not in result.source
    assert result.failure.kind == "exception" and result.write_repro().verified


@pytest.mark.thorough
def test_a_failure_that_no_graph_shows_alone_is_not_called_healthy():
    def model(x):
        return x.sin() + (10 if torch.compiler.is_compiling() else 0)

    result = gw.minimize(model, torch.ones(2), backend="eager")
    assert result.failure.kind == "mismatch" and "is_compiling()" in result.source
    assert result.graph_module is None and result.write_repro().verified


def test_a_model_that_cannot_be_pickled_runs_in_this_process_and_says_why():
    net = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    net.lock = threading.Lock()
    m = gw.Minimizer(net, torch.ones(2), backend=rejects_relu)
    assert "cannot be sent" in m.progress.notes[0]
    assert operators(m.run().graph_module) == ["relu"]


NOTEBOOK = """
import torch, graphmin_widget as gw

@torch.library.custom_op("demo::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2

@twice.register_fake
def _(x):
    return torch.empty_like(x)

@torch._dynamo.register_backend
def picky(gm, inputs):
    assert "twice" not in gm.code, "no custom operators"
    return gm

m = gw.Minimizer(lambda x: twice(x.sin()).cos(), torch.randn(3), backend="picky")
m.run().write_repro("repro.py")
print(m.progress.notes, m.result)

library = torch.library.Library("demo", "FRAGMENT")
library.define("thrice_or_twice(Tensor x) -> Tensor")
library.impl("thrice_or_twice", lambda x: x * 3, "CompositeExplicitAutograd")
m = gw.Minimizer(lambda x: torch.ops.demo.thrice_or_twice(x.sin()), torch.randn(3), backend="picky")
print(m.run(), *m.progress.notes)
"""


@pytest.mark.thorough
def test_operators_and_backends_defined_in_the_main_script():
    done = run_python(NOTEBOOK)
    in_workers, in_process = done.stdout.splitlines()
    assert in_workers == "() <Result AssertionError in picky: 1 call>"
    assert "1 call> Running in this process" in in_process
    assert "not verified" in in_process
    assert "no custom operators" in run_script("repro.py")[1]
