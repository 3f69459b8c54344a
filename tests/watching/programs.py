"""Small programs and faulty backends. The backends are at module level, so workers import them."""

import operator

import torch
from torch import nn
from torch._dynamo.backends.common import aot_autograd


def clamps_products(gm, _):
    """Wrong only when a product exceeds 100."""
    for node in list(gm.graph.nodes):
        if node.target is operator.mul:
            node.target = _clamped_product
    gm.recompile()
    return gm


def _clamped_product(a, b):
    return (a * b).clamp(max=100)


def _with_backward(change):
    def backward(gm, _):
        for node in gm.graph.nodes:
            change(node)
        gm.recompile()
        return gm

    return aot_autograd(fw_compiler=lambda gm, _: gm, bw_compiler=backward)


def breaks_sin_backward(gm, inputs):
    def change(node):
        if node.target is torch.ops.aten.cos.default:
            node.target = torch.ops.aten.tanh.default

    return _with_backward(change)(gm, inputs)


def clamps_large_gradients(gm, inputs):
    def change(node):
        if node.target is torch.ops.aten.mul.Tensor:
            node.target = _clamped_product

    return _with_backward(change)(gm, inputs)


class Net(nn.Module):
    def __init__(self, middle=lambda h, extra: h * extra):
        super().__init__()
        self.first, self.last, self.middle = nn.Linear(4, 8), nn.Linear(8, 2), middle

    def forward(self, x, extra):
        return self.last(self.middle(self.first(x).tanh(), extra))


def failures(caught):
    return [f for f in caught.findings if f.kind not in ("graph_break", "recompile", "fallback")]


def train(model, extras, backend="aot_eager"):
    compiled, losses = torch.compile(model, backend=backend), []
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    for extra in extras:
        loss = compiled(torch.randn(3, 4), torch.full((8,), float(extra))).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses
