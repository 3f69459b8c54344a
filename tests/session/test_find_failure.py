"""A run opens on the user's own program and its own failure, or says that it cannot."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import fx, nn

import graphmin_widget as gw
from graphmin_widget.case.source import function_source
from graphmin_widget.runtime import program
from graphmin_widget.targets import target
from tests.helpers import breaks_relu, operators, rejects_relu

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_server", "scripts_in_forks")]
everywhere = pytest.mark.parametrize("workers", [None, 0])


def error_from(*args, **keywords):
    with pytest.raises(gw.GraphminError) as raised:
        gw.Minimizer(*args, **keywords)
    assert not isinstance(raised.value, gw.NothingFails)
    assert "Nothing fails" not in str(raised.value)
    return str(raised.value)


def opened(*args, **keywords):
    (minimizer := gw.Minimizer(*args, **keywords)).close()
    return minimizer.result


def adds_in_place(x):
    y = x.sin()
    y += x
    return torch.relu(y)


def test_a_failure_behind_an_augmented_assignment_is_found():
    # `sin(x)` is positive here, and `sin(x) + x` is not.
    result = gw.minimize(adds_in_place, torch.full((3,), -4.0), backend=breaks_relu)
    assert operators(result.graph_module) == ["relu"]


def test_an_augmented_assignment_raises_no_false_alarm():
    def model(x):
        x += 1
        return x.log()

    with pytest.raises(gw.NothingFails):
        gw.Minimizer(model, torch.zeros(3), backend="eager", check="nan")


def misprint(monkeypatch, old, new):
    def printed(graph, right=function_source):
        source = right(graph)
        return replace(source, text=source.text.replace(old, new))

    for module in (program, target):
        monkeypatch.setattr(module, "function_source", printed)


def changes_its_input(x):
    x += 1
    return torch.ones(2)


@pytest.mark.parametrize("model", [adds_in_place, changes_its_input])
def test_a_printed_function_that_disagrees_with_the_graph_is_owned_up_to(model, monkeypatch):
    misprint(monkeypatch, "+=", "-=")
    message = error_from(model, torch.ones(3), backend=rejects_relu, workers=0)
    assert "graphmin could not reproduce your program" in message


def test_a_printed_function_that_breaks_into_several_graphs_is_owned_up_to(monkeypatch):
    misprint(monkeypatch, " * ", " * (torch._dynamo.graph_break() or 1) * ")
    message = error_from(lambda x: (x.sin() * 2).cos(), torch.ones(3), backend="eager", workers=0)
    assert "could not reproduce" in message
    assert "breaks into several" in message


def doubles_updates(gm, _):
    for node in gm.graph.nodes:
        if "alpha" in node.kwargs:
            node.update_kwarg("alpha", node.kwargs["alpha"] * 2)
    gm.recompile()
    return gm


@everywhere
def test_a_compiled_optimizer_step_has_its_gradients(workers):
    net = nn.Linear(3, 3)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
    net(torch.ones(3)).sum().backward()
    before = net.weight.detach().clone()
    m = gw.Minimizer(torch.compile(optimizer.step, backend=doubles_updates), workers=workers)
    assert (m.result.failure.kind, m.progress.notes) == ("mismatch", ())
    assert torch.equal(net.weight, before)


class PublicNames(set):
    def __iter__(self):
        return (name for name in set.__iter__(self) if not name.startswith("_"))


class HasNames(nn.Module):
    def __init__(self):
        super().__init__()
        self.names = PublicNames({"a", "_b"})

    def forward(self, x):
        return x.relu() if has_hidden_name(self.names) else x.sin()


@torch.compiler.disable
def has_hidden_name(names):
    return "_b" in names


class ForgetsItsOwner(nn.Module):
    def __init__(self):
        super().__init__()
        self.owner, self.calls = "trainer", []
        self.norm = nn.BatchNorm1d(3)

    def __getstate__(self):
        return super().__getstate__() | {"owner": None}

    def forward(self, x):
        self.calls.append(1)
        self.last = self.norm(x)
        return x.relu() if self.owner else x.sin()


@everywhere
@pytest.mark.parametrize("make", [HasNames, ForgetsItsOwner])
def test_a_model_whose_copy_behaves_differently_is_used_itself(make, workers):
    m = gw.Minimizer(make(), torch.randn(2, 3), backend=rejects_relu, workers=workers)
    assert "relu" in operators(m.result.graph_module)


def test_a_model_that_is_used_itself_is_put_back_as_it_was():
    model = ForgetsItsOwner()
    m = gw.Minimizer(model, torch.randn(2, 3), backend=rejects_relu)
    assert "would lose its owner" in m.progress.notes[0]
    assert (model.calls, hasattr(model, "last")) == ([], False)
    assert model.norm.num_batches_tracked == 0


USES_RELU = False


def reads_a_flag(x):
    return x.relu() if USES_RELU else x.sin()


def test_a_global_that_a_worker_would_import_afresh_is_honoured(monkeypatch):
    monkeypatch.setitem(globals(), "USES_RELU", True)
    m = gw.Minimizer(reads_a_flag, torch.ones(2), backend=rejects_relu)
    assert "cannot compile" in m.result.failure.text


class Block(nn.Module):
    def forward(self, x):
        return x.tanh().relu()


@everywhere
@pytest.mark.parametrize("how", ["in place", "wrapped", "forward"])
def test_a_compiled_block_keeps_its_own_backend(how, workers):
    net = nn.Sequential(nn.Linear(3, 3), Block(), nn.Sigmoid())
    if how == "in place":
        net[1].compile(backend=rejects_relu)
    elif how == "wrapped":
        net[1] = torch.compile(net[1], backend=rejects_relu)
    else:
        net[1].forward = torch.compile(net[1].forward, backend=rejects_relu)
    m = gw.Minimizer(net, torch.ones(3), workers=workers)
    assert m.result.settings.backend is rejects_relu
    assert operators(m.result.graph_module) == ["tanh", "relu"]


def test_code_that_the_user_did_not_compile_is_not_blamed():
    class Harmless(nn.Module):
        def forward(self, x):
            return x.sin()

    net = nn.Sequential(Harmless(), nn.ReLU())
    net[0].compile(backend=rejects_relu)
    with pytest.raises(gw.NothingFails, match="rejects_relu"):
        gw.Minimizer(net, torch.ones(3))


def test_an_exception_that_the_program_handles_is_not_its_failure():
    def model(x):
        try:
            return x.mean(2)
        except IndexError:
            return x

    result = opened(model, torch.ones(3, 2), backend="eager")
    assert result.failure.during != "eager" and "return x.mean(2)" in result.failure.message
    assert "except IndexError" in result.source


def caught_once(then):
    """The backend fails once, in this process, and behaves as `then` afterwards."""

    def backend(gm, inputs):
        if Path(flag).exists():
            raise ZeroDivisionError("only once")
        return then(gm, inputs)

    Path(flag := str(Path("fails").absolute())).touch()
    with gw.capture() as caught:
        torch.compile(lambda x: torch.relu(x), backend=backend)(-torch.ones(2))
    Path(flag).unlink()
    return caught


def test_a_caught_error_that_does_not_come_again_is_shown():
    assert "only once" in error_from(caught_once(lambda gm, _: gm))


def test_turning_to_another_failure_than_the_caught_one_is_said():
    m = gw.Minimizer(caught_once(breaks_relu))
    assert m.result.failure.kind == "mismatch"
    assert "ZeroDivisionError" in m.progress.notes[0]
    assert "shrinks a different failure" in m.progress.notes[0]


def slightly_off(x):
    return x * (1e-3 + (1e-8 if torch.compiler.is_compiling() else 0))


@everywhere
def test_the_whole_model_is_compared_at_the_given_tolerances(workers):
    arguments = {"backend": "eager", "workers": workers}
    tight, loose = gw.checks.mismatch(rtol=1e-7, atol=0), gw.checks.mismatch(rtol=1e-3, atol=0)
    result = opened(slightly_off, torch.ones(3), check=tight, **arguments)
    assert result.failure.kind == "mismatch" and "is_compiling" in result.source
    with pytest.raises(gw.NothingFails):
        gw.Minimizer(slightly_off, torch.ones(3), check=loose, **arguments)


def test_small_values_that_are_wrong_in_the_whole_model_are_noticed():
    def model(x):
        return x * 1e-3 * torch.Tensor(x.shape).numel()

    failure = opened(model, torch.ones(3, 2), backend="eager").failure
    assert "expected 0.006, got 0.002" in failure.message


def test_edits_that_share_a_sentence_are_both_tried():
    def model(x, y):
        return torch.cat([x, y, x, y])

    def fails(gm, _):
        cats = [node for node in gm.graph.nodes if node.target is torch.cat]
        return any([arg.name for arg in cat.args[0]][:3] == ["x", "y", "x"] for cat in cats)

    m = gw.Minimizer(fx.symbolic_trace(model), (torch.ones(1), torch.ones(1)), check=fails)
    (cat,) = m.run("drop_operands").graph_module.graph.find_nodes(
        op="call_function", target=torch.cat
    )
    assert len(cat.args[0]) == 3
