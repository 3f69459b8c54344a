"""A user's Triton kernels. `square` has a bug: it gives infinity for a negative number."""

import torch
import triton
import triton.language as tl


@triton.jit
def broken(x):
    return tl.where(x < 0, float("inf"), x * x)


@triton.autotune(configs=[triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8})], key=["n"])
@triton.jit
def square_kernel(source, result, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(result + places, broken(tl.load(source + places, places < n)), places < n)


def square(x):
    result, n = torch.zeros_like(x), x.numel()
    square_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, result, n)
    return result


@torch.library.triton_op("kernels::square", mutates_args=())
def square_op(x: torch.Tensor) -> torch.Tensor:
    result, n = torch.zeros_like(x), x.numel()
    torch.library.wrap_triton(square_kernel)[(n,)](x, result, n)
    return result
