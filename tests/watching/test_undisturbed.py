"""A watched program computes the same things, and a healthy one raises no alarm."""

import gc

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

import graphmin_widget as gw
from graphmin_widget.watching.copies import copied
from graphmin_widget.watching.replica import Replica
from tests.watching.programs import Net, failures, train


class Busy(nn.Module):
    """It draws random numbers, keeps statistics, shares an output, and breaks its graph."""

    def __init__(self):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(4), nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.layer.bias.data.mul_(0.5)
        first = self.layer(self.norm(x)).relu()
        second = first.sin()
        torch._dynamo.graph_break()
        self.calls += 1
        return nn.functional.dropout(first, 0.5).sum() + second.sum()


def busy_program(backend):
    torch.compiler.reset()
    torch.manual_seed(0)
    counters.clear()
    model, losses = Busy(), []
    optimizer = torch.optim.Adam(model.parameters())
    compiled, step = (torch.compile(f, backend=backend) for f in (model, optimizer.step))
    for rows in (3, 3, 5, 6):
        with torch.autocast("cpu", enabled=rows == 6):
            loss = compiled(torch.randn(rows, 4))
        loss.backward()
        step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses, model.state_dict(), torch.get_rng_state(), counters["stats"]["unique_graphs"]


@pytest.mark.parametrize(
    "backend", ["eager", "aot_eager", pytest.param("inductor", marks=pytest.mark.thorough)]
)
def test_numbers_random_stream_and_compiles_are_the_same(backend):
    expected = busy_program(backend)
    with gw.capture() as caught:
        actual = busy_program(backend)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    watched = caught.record.watched()
    assert not failures(caught) and watched.backward_runs >= 4
    assert not watched.unchecked


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_compiled_block_under_activation_checkpointing(reentrant):
    block, x = torch.compile(nn.Linear(3, 3), backend="aot_eager"), torch.ones(3).requires_grad_()
    with gw.capture() as caught:
        checkpoint(lambda x: block(x).sin(), x, use_reentrant=reentrant).sum().backward()
    expected = torch.autograd.grad(block(x).sin().sum(), x)[0]
    assert torch.equal(x.grad, expected) and not failures(caught)
    assert caught.record.watched().backward_runs == 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_partial_and_repeated_backward_passes_and_changed_views_raise_no_alarm(backend):
    def model(x, w):
        product = x * w
        return product.view(-1), product.sum(), x.t()

    compiled = torch.compile(model, backend=backend)
    x, w = (torch.randn(2, 2, requires_grad=True) for _ in range(2))
    with gw.capture() as caught:
        flat, total, turned = compiled(x, w)
        torch.autograd.grad(flat.sin().sum() + total, x, retain_graph=True)
        (total + turned.cos().sum()).backward()
        flat, total, turned = compiled(x * 2, w)
        (flat.cos().sum() + total + turned.sin().sum()).backward()
        flat, total, _ = compiled(x, w)
        flat.mul_(3).sum().backward()
    assert not failures(caught) and caught.record.watched().backward_runs >= 2


def sums_backwards(gm, _):
    """A correct backend, whose matrix product rounds differently."""

    def product(a, b):
        return (a.flip(-1)[..., None] * b.flip(0)).sum(-2)

    for node in gm.graph.find_nodes(op="call_function", target=torch.mm):
        node.target = product
    gm.recompile()
    return gm


def test_a_value_that_rounds_to_the_other_side_of_relu_is_no_bug():
    x, w = torch.randn(1, 256), torch.randn(256, 8, requires_grad=True)
    ours, theirs = x @ w, (x.flip(-1)[..., None] * w.flip(0)).sum(-2)
    assert not torch.equal(ours, theirs)
    bias = -torch.minimum(ours, theirs).detach()
    model = torch.compile(lambda x, w, b: (torch.mm(x, w) + b).relu(), backend=sums_backwards)
    with gw.capture() as caught:
        model(x, w, bias).sum().backward()
    assert not failures(caught) and caught.record.watched().errors[0] > 0.1


def test_no_run_is_kept_once_its_step_is_over():
    model, kept = torch.compile(Net(), backend="aot_eager"), []
    gc.collect()
    gc.disable()
    try:
        with gw.capture():
            for step in range(6):
                loss = model(torch.randn(3, 4), torch.ones(8)).sum()
                if step % 2:
                    loss.backward()
                    kept.append(loss)
            assert not [each for each in gc.get_objects() if type(each) is Replica]
    finally:
        gc.enable()


def test_the_record_of_errors_has_a_bounded_size():
    with gw.capture() as caught:
        train(Net(), [1] * 450, "eager")
    watched = caught.record.watched()
    assert (watched.calls, watched.calls_per_error, len(watched.errors)) == (450, 4, 113)


def test_a_batch_is_not_copied_with_its_data_set():
    data = torch.arange(10_000.0).view(1000, 10)
    batch, column = data[500:502], data[500:502, 3]
    copies = copied([batch, 3, column], {0})
    assert copies[0].untyped_storage().nbytes() < 200
    assert torch.equal(copies[0], batch) and copies[2].stride() == column.stride()
    copies[0].zero_()
    assert not copies[2].any() and batch.all()


def test_a_check_that_raises_is_reported_and_the_program_goes_on(monkeypatch):
    def broken(*_):
        raise ValueError("our own fault")

    monkeypatch.setattr(Replica, "forward", broken)
    model = torch.compile(lambda x: x + 1, backend="eager")
    with gw.capture() as caught:
        outs = [model(torch.ones(1)).item() for _ in range(23)]
    assert outs == [2] * 23 and not caught.findings
    with pytest.raises(
        gw.Inconclusive, match=r"^Inconclusive: none of the 23 calls.*our own fault"
    ):
        gw.minimize(caught)
