"""A captured graph computes what its model did, and Dynamo can trace it again in one piece."""

import pytest
import torch
from torch._higher_order_ops import scan
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

import graphmin_widget as gw
from graphmin_widget.case.source import function_source
from tests.helpers import run_compiled, run_eagerly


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


@pytest.mark.parametrize("aux", [None, AuxRequest(lse=True)])
def test_flex_attention_is_printed_as_the_public_function(aux):
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 8, 8, device="cpu")

    def model(q, bias):
        out = flex_attention(q, q, q, lambda s, b, h, i, j: s + bias[j], mask, return_aux=aux)
        return out[0] + out[1].lse[..., None] if aux else out

    inputs = torch.randn(1, 2, 8, 16), torch.randn(8)
    case = gw.Minimizer(model, inputs, check=lambda *_: True, backend="eager").checkpoints[0].case
    assert "higher_order" not in function_source(case.graph).text
    for seen in (run_eagerly(case), run_compiled(case)):
        torch.testing.assert_close(seen["output", case.graph.outputs[0]], [model(*inputs)])
