"""Random programs with state, hooks, in-place writes and modes do the same watched and alone."""

import contextlib
import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import graphmin_widget as gw
from tests.watching.programs import failures

effects = []


@torch.library.custom_op("random_programs::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    effects.append("operator")
    return x + effects.count("operator")


counted.register_fake(torch.empty_like)
counted.register_autograd(lambda _, gradient: gradient)

PIECES = [
    lambda m, x: m.layer(x).tanh(),
    lambda m, x: m.norm(x),
    lambda m, x: F.dropout(x, 0.3),
    lambda m, x: x + torch.randn_like(x),
    lambda m, x: x + m.scale.mul_(0.9).clone(),  # a product gets a wrong gradient in torch 2.13
    lambda m, x: (x + 1).relu_(),
    lambda m, x: counted(x),
    lambda m, x: x + m.mean.lerp_(x.detach().float().mean(0), 0.1).clone(),
    lambda m, x: torch._dynamo.graph_break() or x,
]
MODES = [
    contextlib.nullcontext,
    torch.no_grad,
    torch.inference_mode,
    lambda: torch.autocast("cpu"),
]


class Model(nn.Module):
    def __init__(self, pieces):
        super().__init__()
        self.layer, self.norm, self.pieces = nn.Linear(4, 4), nn.BatchNorm1d(4), pieces
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        first, second, third = self.pieces
        return third(self, second(self, first(self, self.layer(x))))


def program(seed):
    choose = random.Random(seed)
    torch.compiler.reset()
    torch.manual_seed(seed)
    effects.clear()
    model, results = Model(choose.sample(PIECES, 3)), []
    model.layer.weight.register_hook(lambda gradient: effects.append("hook") or gradient * 2)
    compiled = torch.compile(model, backend=choose.choice(["eager", "aot_eager"]))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for mode in [MODES[0], *[choose.choice(MODES)] * 2]:
        x = torch.randn(5, 4)
        with mode():
            is_recomputed = torch.is_grad_enabled() and choose.random() < 0.3
            out = checkpoint(compiled, x, use_reentrant=False) if is_recomputed else compiled(x)
        if out.requires_grad:
            out.float().square().mean().backward()
            optimizer.step()
        results.append(out.detach().clone())
    return (results, model.state_dict(), torch.get_rng_state()), list(effects)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(6, 60))]
)
def test_watching_changes_nothing_and_compares_everything(seed):
    numbers, order = program(seed)
    with gw.capture() as caught:
        watched_numbers, watched_order = program(seed)
    torch.testing.assert_close(watched_numbers, numbers, rtol=0, atol=0)
    assert watched_order == order
    assert not failures(caught)
    # A checkpoint runs its code twice, and some pieces then give another result.
    assert all("inside a checkpoint" in reason for reason in caught.record.watched().unchecked)
