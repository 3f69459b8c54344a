"""Features of PyTorch for which Dynamo writes calls that the user did not."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from graphmin_widget.capturing.dynamo_graph import DynamoGraph
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.source import function_source
from tests.case import differential


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.save_for_backward(y)
        return x * y

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] * 3, None


class Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor, other = factor, x.cos()
        ctx.mark_non_differentiable(other)
        return x * factor, other

    @staticmethod
    def backward(ctx, grad, _):
        return grad - ctx.factor, None


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.mul_(2))
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * 5


def marked_dirty(x, y):
    a = x + y
    return Doubled.apply(a) + a


def autograd_function(x, y):
    return Scaled.apply(x, y)


def output_without_gradient(x, y):
    return Split.apply(x, 2)


def checkpointed(x, y):
    return checkpoint(lambda a: (a @ y).sin(), x, use_reentrant=False)


def branches(x, y):
    return torch.cond(x.sum() > 0, lambda a: a.sin() + y, lambda a: a.cos() - y, (x,))


def attention_backend(x, y):
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(x[None, None], y[None, None], y[None, None])


def hook(x, y):
    x.register_hook(lambda grad: grad * 2)
    return x * y


def transforms(x, y):
    return torch.vmap(torch.func.grad(lambda a, b: (a * b).sin().sum()))(x, y)


def numpy_calls(x, y):
    a = x.detach().numpy() * 2
    a += np.abs(np.sin(y.detach().numpy())).T
    a[0] = np.linalg.norm(np.concatenate([a, a])) + np.fft.fft(a).real.shape[0]
    return torch.from_numpy(a.sum(axis=0, dtype=np.float64)[1:] + np.arange(3))


def scalars(x, y):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    count += 1
    return torch.ones(count) * y.max().item()


def replaced_data(x, y):
    a = x.detach() + 0
    a.data = y.detach() * 2
    return a + 1


def gradient_switch(x, y):
    torch.set_grad_enabled(False)
    a = x * 2
    torch.set_grad_enabled(True)
    return a * y


def graph_break(x, y):
    a = x.sin()
    torch._dynamo.graph_break()
    a *= y
    return a


@pytest.mark.parametrize(
    "model",
    [
        *(autograd_function, output_without_gradient, checkpointed, branches, attention_backend),
        *(hook, transforms, numpy_calls, scalars, replaced_data, marked_dirty, gradient_switch),
        graph_break,
    ],
)
def test_the_feature_is_kept_and_is_captured_whole_again(model):
    x, y = (torch.randn(4, 4, requires_grad=True) for _ in range(2))
    with torch._dynamo.config.patch(capture_scalar_outputs=model is scalars):
        differential.check_dynamo(model, x, y, retrace=True)


def test_numpy_code_needs_nothing_but_torch_in_a_script():
    texts = []

    def backend(module, inputs):
        source = function_source(DynamoGraph(module, None).case(inputs, Settings()).graph)
        texts.append((source.text, source.printer.foreign))
        return module

    torch.compiler.reset()
    torch.compile(numpy_calls, backend=backend)(torch.ones(4, 4), torch.ones(4, 4))
    [(text, objects)] = texts
    assert "torch._numpy.sin" in text
    assert not objects
