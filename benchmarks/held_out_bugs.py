"""Reported failures that the search is not tuned on. Live in torch 2.13.0 on an x86-64 CPU."""

import torch
from torch import Tensor

from benchmarks.hosts import WRONG, Needle, registry

HELD_OUT, bug = registry()
TRACKER = "https://github.com/pytorch/pytorch"


@bug(2, WRONG, fed=False, exposed=True, host="mixer", url=f"{TRACKER}/issues/198094")
def patched_copy_then_reset() -> Needle:
    def fn(table: Tensor, row: Tensor) -> Tensor:
        patched = table.select_scatter(row, 0, 1)
        table.fill_(2)
        return patched

    return fn, (torch.randn(3, 6), torch.randn(6))


# Each quotient lies just below a whole number, so the inputs must arrive unscaled.
@bug(1, WRONG, fed=False, host="resnet", url=f"{TRACKER}/issues/197895")
def bucket_by_tenths() -> Needle:
    return lambda x: x // 0.1, (torch.tensor([0.5, 1.0, 2.0, 3.0]),)


# Needs vectorized kernels: the lanes that a load leaves at zero take part in the minimum.
@bug(1, WRONG, url=f"{TRACKER}/pull/191543")
def darkest_pixel() -> Needle:
    return lambda rows: rows.amin(-1), (torch.randint(5, 99, (3, 64), dtype=torch.uint8),)


@bug(2, "IndexError: tuple index out of range", host="resnet", url=f"{TRACKER}/issues/193265")
def scalar_running_total() -> Needle:
    return lambda x: x + torch.full((), 1.5).cumsum(0), (torch.randn(3, 5),)


# Eager accepts an index of any dtype as long as it is empty.
@bug(1, r"AssertionError: \s+target: aten\.scatter", url=f"{TRACKER}/issues/188213")
def scatter_nothing() -> Needle:
    return lambda x, where: x.scatter(1, where, x), (torch.randn(3, 5), torch.empty(3, 0))
