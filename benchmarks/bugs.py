"""PyTorch failures that are live in torch 2.13.0 on an x86-64 CPU. Nothing here is injected."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.hosts import WRONG, Needle, registry
from benchmarks.reported_bugs import REPORTED

BUGS, bug = registry()


@bug(2, "conflicting declaration")
def half_twin_sum() -> Needle:
    return lambda x: (x.sum(0), x.sum(0, keepdim=True)), (torch.rand(12, 20).half(),)


@bug(3, r"KeyError: '(buf|op)\d+'")
def index_put_softmax() -> Needle:
    def fn(x: Tensor, rows: Tensor) -> Tensor:
        return x.index_put((torch.arange(8),), rows).softmax(-1)

    return fn, (torch.randn(8, 8), torch.randn(8, 8))


@bug(3, "cannot determine truth value", dynamic=True)
def dynamic_adaptive_pool() -> Needle:
    return lambda x: F.adaptive_avg_pool2d(x, (x.size(2) - 2, 3)), (torch.randn(2, 3, 7, 9),)


@bug(
    3,
    "Cannot view a tensor",
    exposed=True,
    options={
        "pre_grad_fusion_options": {"batch_linear_lhs": {"min_fuse_set_size": 2}},
        "epilogue_fusion": False,  # this option and the next play no part in the failure
        "size_asserts": False,
    },
)
def batched_linear_view() -> Needle:
    def fn(x: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return F.linear(x, a).view(-1), F.linear(x, b)

    return fn, (torch.randn(4, 8), torch.randn(6, 8), torch.randn(6, 8))


@bug(3, WRONG, fed=False)
def scatter_then_flip() -> Needle:
    def fn(x: Tensor, where: Tensor, rows: Tensor) -> Tensor:
        x[where] = rows
        return x.copy_(x.flip(0))

    return fn, (torch.randn(6, 8), torch.tensor([1, 4]), torch.randn(2, 8))


@bug(4, WRONG)
def attention_softmax_dim() -> Needle:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return q.bmm(k.transpose(1, 2)).softmax(1).bmm(v)

    return fn, tuple(torch.randn(3, 5, 8) for _ in range(3))


# With AVX2 kernels this passes; ATEN_CPU_CAPABILITY=default shows it.
@bug(3, WRONG, exposed=True)
def uint8_abs_neg() -> Needle:
    return lambda x: x.abs().neg().long(), (torch.tensor([7, 90, 150], dtype=torch.uint8),)


@bug(1, WRONG)
def times_zero_hides_nan() -> Needle:
    return lambda x: x * 0, (torch.tensor([1.0, float("nan"), float("inf"), -2.0]),)


@bug(3, WRONG, fed=False, backward=True)
def grad_sees_mutated_input() -> Needle:
    def fn(x: Tensor, w: Tensor) -> Tensor:
        out = x.cos() * w
        x.add_(1)
        return out

    return fn, (torch.randn(6), torch.randn(6, requires_grad=True))


class ConvPlusScaledShift(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = torch.nn.Conv2d(2, 3, 1)
        self.shift = torch.nn.Parameter(torch.randn(3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.conv(x), self.shift, alpha=3)


@bug(2, WRONG, config={"freezing": True})
def frozen_conv_alpha() -> Needle:
    return ConvPlusScaledShift(), (torch.randn(1, 2, 4, 4),)


@bug(2, WRONG, fed=False, backend="aot_eager")
def strided_input_mutation() -> Needle:
    return lambda x: torch.as_strided_copy(x.mul_(2), (3,), (1,)), (torch.arange(12.0)[::3],)


@bug(1, "SIGFPE", backend="eager")
def trunc_div_sigfpe() -> Needle:
    lowest = torch.iinfo(torch.int32).min
    args = torch.tensor([5, lowest]).int(), torch.tensor([2, -1]).int()
    return lambda a, b: a.div(b, rounding_mode="trunc"), args


BUGS.update(REPORTED)
