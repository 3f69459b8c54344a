"""Failures from PyTorch's tracker that are live in torch 2.13.0 on an x86-64 CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.hosts import WRONG, Needle, registry

REPORTED, bug = registry()
TRACKER = "https://github.com/pytorch/pytorch"


@bug(1, r"no match for .operator\|", fed=False, host="resnet", url=f"{TRACKER}/issues/197106")
def half_sum_to_bool() -> Needle:
    return lambda x: x.sum(dtype=torch.bool), (torch.randn(3, 5).half(),)


@bug(4, "Attempting to broadcast", host="mixer", url=f"{TRACKER}/pull/191260")
def attention_permuted_key() -> Needle:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return q.bmm(k.permute(1, 2, 0)).softmax(-1).bmm(v)

    return fn, (torch.randn(3, 5, 8), torch.randn(5, 3, 8), torch.randn(3, 5, 8))


@bug(2, WRONG, fed=False, host="recurrent", url=f"{TRACKER}/issues/198131")
def copy_sees_later_update() -> Needle:
    def fn(backup: Tensor, state: Tensor) -> Tensor:
        backup[0:, :] = state[0:, :]
        return state.mul_(2)

    return fn, (torch.randn(3, 5), torch.randn(3, 5))


@bug(2, WRONG, fed=False, host="resnet", url=f"{TRACKER}/issues/197829")
def shift_rows_in_place() -> Needle:
    def fn(queue: Tensor) -> Tensor:
        queue[1:] = queue[:-1].clone()
        return queue

    return fn, (torch.randn(4, 8),)


@bug(2, WRONG, exposed=True, host="recurrent", url=f"{TRACKER}/issues/189518")
def cumsum_of_ones_dtype() -> Needle:
    def fn(x: Tensor) -> Tensor:
        return torch.ones(x.shape, dtype=torch.bool).cumsum(1, dtype=x.dtype)

    return fn, (torch.randn(3, 5).half(),)


@bug(1, WRONG, exposed=True, host="mixer", url=f"{TRACKER}/issues/194547")
def normal_promotes_dtype() -> Needle:
    return lambda mean, std: torch.normal(mean, std), (torch.randn(5).half(), torch.ones(5))


@bug(1, "SIGSEGV", backend="eager", host="resnet", url=f"{TRACKER}/issues/194014")
def batch_norm_without_statistics() -> Needle:
    def fn(x: Tensor) -> Tensor:
        return torch.native_batch_norm(x, None, None, None, None, False, 0.1, 1e-5)[0]

    return fn, (torch.randn(2, 3, 4),)


# Reported as NaN gradients on CUDA. On a CPU, code generation fails an assertion.
@bug(
    1, "InductorError: AssertionError", backward=True, host="mixer", url=f"{TRACKER}/issues/168358"
)
def index_reduce_amax() -> Needle:
    def fn(scores: Tensor, groups: Tensor) -> Tensor:
        lowest = torch.full((1,), -torch.inf)
        return lowest.index_reduce(0, groups, scores, "amax", include_self=False)

    return fn, (torch.randn(5, requires_grad=True), torch.zeros(5, dtype=torch.long))


@bug(3, WRONG, backward=True, host="mixer", url=f"{TRACKER}/issues/185509")
def resized_conv_pool_grad() -> Needle:
    def fn(x: Tensor, weight: Tensor) -> Tensor:
        resized = F.interpolate(x, scale_factor=(1.5, 1.25), mode="bilinear")
        features = F.conv2d(resized[:, :, 1:7, 1:8], weight, padding=1)
        return features.where(features > 0, F.max_pool2d(features, 3, 1, 1))

    shapes = (2, 3, 6, 8), (4, 3, 3, 3)
    return fn, tuple(torch.randn(shape, requires_grad=True) for shape in shapes)


# The error in the report is gone; the same calls now fail later, in Inductor.
# Eight of the calls are the bookkeeping that Dynamo writes for torch.func.grad.
@bug(
    11, "Invalid ranges", dynamic=True, backward=True, host="mixer", url=f"{TRACKER}/issues/181175"
)
def dynamic_grad_of_deconv() -> Needle:
    def energy(x: Tensor, weight: Tensor) -> Tensor:
        return F.conv_transpose2d(x, weight).square().sum()

    args = torch.randn(2, 3, 4, 5), torch.randn(3, 2, 3, 3, requires_grad=True)
    return lambda x, weight: torch.func.grad(energy)(x, weight), args


@bug(3, r"Invalid ranges \[0:-", host="resnet", url=f"{TRACKER}/issues/194558")
def negative_pad_matmul() -> Needle:
    def fn(x: Tensor, weight: Tensor) -> Tensor:
        return F.pad(x.tanh(), (0, -3, 0, 0)).mm(weight)

    return fn, (torch.randn(4, 11), torch.randn(8, 5))


@bug(2, "IndexError: list index out of range", url=f"{TRACKER}/pull/190423")
def scaled_scalar_softmax() -> Needle:
    return lambda logit, gain: (logit * gain).softmax(-1), (torch.randn(()), torch.rand(()))


@bug(2, "Not all inputs to pattern found", host="recurrent", url=f"{TRACKER}/issues/183988")
def shuffle_rows() -> Needle:
    return lambda rows: rows[torch.randperm(5)], (torch.randn(5, 3),)


@bug(2, WRONG, url=f"{TRACKER}/issues/193751")
def channels_last_argmin() -> Needle:
    images = torch.randn(3, 5, 4, 6).to(memory_format=torch.channels_last)
    return lambda x: x.amax(-1).argmin(), (images,)


# The width stays 5. Eager leaves the columns alone; compiled code resamples them.
@bug(1, WRONG, host="resnet", url=f"{TRACKER}/issues/198201")
def nearest_same_width() -> Needle:
    return lambda x: F.interpolate(x, scale_factor=(2.0, 1.15)), (torch.randn(2, 3, 4, 5),)


# The window is small enough that the compiled code reads no memory out of bounds.
@bug(3, WRONG, host="recurrent", url=f"{TRACKER}/issues/197431")
def as_strided_of_slice() -> Needle:
    return lambda x: x.sin()[:, ::2].as_strided((2, 3), (6, 1)), (torch.randn(4, 6),)
