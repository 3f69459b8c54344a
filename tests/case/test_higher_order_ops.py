"""A captured graph computes what its model did, and Dynamo can trace it again in one piece."""

import pytest
import torch
from torch._higher_order_ops import scan

import graphmin_widget as gw
from tests.helpers import run_compiled


def scans(x):
    weight = x.cos().sum()
    carry, ys = scan(lambda c, row: ((c + row * weight).sin(), c * 2), torch.zeros(3), x)
    return carry + ys


@torch.compiler.nested_compile_region
def region(x):
    return x.sin() * 2


def has_regions(x):
    return region(region(x))


def hooks(x):
    y, scale = x.sin(), x.detach().cos()
    y.register_hook(lambda gradient: gradient * scale)
    return y * 2


@pytest.mark.parametrize("model", [scans, has_regions, hooks])
def test_the_source_is_faithful_and_has_no_graph_break(model):
    if torch.__version__ < "2.13" and model is hooks:
        pytest.skip("this Dynamo fails on the model itself")

    def backend(gm, _):
        codes.append(gm.code)
        return gm

    codes, x = [], torch.randn(2, 3, requires_grad=model is hooks)
    keywords = {"check": lambda *_: True, "backend": backend, "backward": x.requires_grad}
    case = gw.Minimizer(model, x, **keywords).checkpoints[0].case
    seen = run_compiled(case)
    torch.compile(model, backend=backend, fullgraph=True)(x)
    ours, original = codes
    assert ours.count("higher_order") == original.count("higher_order")

    expected = model(x)
    torch.testing.assert_close(seen["output", case.graph.outputs[0]], [expected])
    if x.requires_grad:
        expected.backward(torch.arange(6).cos().view(2, 3))
        torch.testing.assert_close(seen["gradient", "x"], [x.grad])
