"""Dropout, subclasses and other backward passes are compared in every run."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import graphmin_widget as gw
from tests.helpers import breaks_relu, operators
from tests.watching import programs
from tests.watching.programs import failures

pytestmark = pytest.mark.usefixtures("warm_server", "scripts_in_forks")


def attends(x, w):
    q = F.dropout(x @ w, 0.2)
    attended = F.scaled_dot_product_attention(q, q, q, dropout_p=0.1)
    return checkpoint(lambda h: F.dropout(h.sin(), 0.3), attended, use_reentrant=False)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_every_run_with_dropout_is_compared_forward_and_backward(backend):
    model, w = torch.compile(attends, backend=backend), torch.randn(8, 8, requires_grad=True)
    with gw.capture() as caught:
        for _ in range(3):
            model(torch.randn(2, 4, 8), w).square().sum().backward()
    watched = caught.record.watched()
    assert (watched.forward_runs, watched.backward_runs, watched.unchecked) == (3, 3, ())
    assert not failures(caught) and max(watched.errors) < 1e-3


def test_a_late_fault_behind_dropout_stops_the_program_there():
    model = torch.compile(lambda x: F.dropout(x, 0.5) * x, backend=programs.clamps_products)
    with gw.capture(stop=True) as caught:
        for size in (1.0, 2.0, 50.0, 1.0):
            model(torch.full((64,), size))
    assert caught.record.watched().calls == 3
    assert operators(gw.minimize(caught).graph_module) == ["mul"]


def test_a_subclass_is_compared_and_a_second_backward_pass_too():
    x = torch.ones(3, requires_grad=True)
    with gw.capture() as caught:
        torch.compile(lambda x: x.cos(), backend="aot_eager")(TwoTensor(x.detach(), -x.detach()))
        out = torch.compile(lambda x: x.sin(), backend="eager")(x)
        out.sum().backward(retain_graph=True)
        out.square().sum().backward()
    watched = caught.record.watched()
    assert (watched.forward_runs, watched.backward_runs, watched.unchecked) == (2, 2, ())
    with gw.capture() as caught:
        torch.compile(lambda x: torch.relu(x), backend=breaks_relu)(
            TwoTensor(x.detach(), -x.detach())
        )
    assert [finding.kind for finding in caught.findings] == ["mismatch"]


def test_compiled_autograd_is_compared():
    layer = nn.Linear(3, 3)
    with gw.capture() as caught, torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda x: layer(x).sin().sum().backward(), backend="aot_eager")(torch.ones(3))
    watched = caught.record.watched()
    assert watched.backward_runs and not watched.unchecked and not failures(caught)


def test_an_input_that_is_refilled_before_backward_gets_its_script(scripts_in_forks):
    def copies_inputs(gm, _):
        return lambda *inputs: gm(*(each.clone() for each in inputs))

    batch, weight = torch.ones(2), torch.ones(2, requires_grad=True)
    with gw.capture() as caught:
        loss = torch.compile(lambda x, w: (x * w).sum(), backend=copies_inputs)(batch, weight)
        batch.zero_()
        loss.backward()
    result = gw.minimize(caught)
    assert result.failure.kind == "missing_error" and result.write_repro().verified


def detaches(gm, _):
    return lambda *inputs: [out.detach() for out in gm(*inputs)]


def copies(gm, _):
    return lambda *inputs: [out.clone() for out in gm(*inputs)]


def clamps_indices(gm, _):
    return lambda x, index: gm(x, index.clamp(max=len(x) - 1))


@pytest.mark.parametrize(
    ("model", "backend", "words"),
    [
        (lambda x, index: x.sin().exp(), detaches, "requires_grad"),
        (lambda x, index: x.t(), copies, "memory"),
        (lambda x, index: x.index_select(0, index).exp(), clamps_indices, "IndexError"),
    ],
)
def test_a_difference_that_is_not_in_the_values_gets_its_script(
    model, backend, words, scripts_in_forks
):
    with gw.capture() as caught:
        torch.compile(model, backend=backend)(
            torch.ones(2, 2, requires_grad=True), torch.tensor([5])
        )
    result = gw.minimize(caught)
    assert words in result.failure.text and result.write_repro().verified


@pytest.mark.parametrize("is_promised", [True, False])
def test_strides_are_compared_only_where_the_program_asks_for_them(is_promised):
    def transposing(module, _):
        return lambda x: [each.t().contiguous().t() for each in module(x)]

    function = (lambda x: x.t().contiguous()) if is_promised else (lambda x: torch.cat([x, x]))
    with gw.capture() as caught:
        torch.compile(function, backend=transposing)(torch.randn(3, 4))
    assert ["strides" in each.title for each in failures(caught)] == [True] * is_promised


@pytest.mark.slow
def test_a_probability_that_only_eager_mode_refuses_is_a_missing_error():
    with gw.capture() as caught:
        torch.compile(lambda p: torch.bernoulli(p * 2))(torch.ones(8))
    assert [each.kind for each in failures(caught)] == ["missing_error"]


def test_batch_norm_may_run_twice_before_one_backward_pass():
    model = torch.compile(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), backend="aot_eager")
    with gw.capture() as caught:
        (model(torch.randn(8, 4)).exp() - model(torch.randn(8, 4)).exp()).sum().backward()
    assert not failures(caught) and caught.record.watched().backward_runs == 2


@pytest.mark.slow
def test_inductors_mask_is_followed_exactly_in_bfloat16():
    with gw.capture() as caught:
        torch.compile(lambda x: F.dropout(x, 0.1))(torch.ones(1 << 17, dtype=torch.bfloat16))
    assert not failures(caught) and caught.record.watched().forward_runs == 1
