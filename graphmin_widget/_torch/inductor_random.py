"""Gives the random numbers that Inductor's kernels compute from a seed."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_ALL_OF_INT64 = -(2**63), 2**63 - 1


def is_seeding(op: Any, args: Any) -> bool:
    """A graph draws all its seeds with one call, in the order of its random operators."""
    return op is torch.ops.aten.randint.low_out and tuple(args[:2]) == _ALL_OF_INT64


class Mask(NamedTuple):
    """In a half type, each version of Inductor rounds this comparison in its own way."""

    above: float
    dtype: torch.dtype


How = str | tuple[int, int] | Mask


def drawn(seed: torch.Tensor, count: int, how: How) -> torch.Tensor:
    """`how` is "rand", "randn", a mask, or the bounds of `randint`."""
    seeds = seed.reshape(1).clone()
    return _generator(seed.device, how)([seeds, max(count, 2)])[0][:count]


@functools.cache
def _generator(device: torch.device, how: How) -> Callable[[list[Any]], Any]:
    """Compiled without Dynamo and AOTAutograd, which would rewind the process's generator."""
    from torch._inductor import config, inductor_prims
    from torch._inductor.compile_fx import compile_fx_inner
    from torch._inductor.virtualized import V
    from torch.fx.experimental.proxy_tensor import make_fx

    def draw(seeds: torch.Tensor, count: int) -> tuple[torch.Tensor]:
        seed = inductor_prims.lookup_seed(seeds, 0)
        if isinstance(how, Mask):
            uniform = inductor_prims.random([count], seed, "rand")
            return (torch.ops.prims.convert_element_type(uniform, how.dtype) > how.above,)
        if isinstance(how, str):
            return (inductor_prims.random([count], seed, how),)
        return (inductor_prims.randint(*how, [count], seed),)

    with torch.inference_mode(False), torch.no_grad(), config.patch({"triton.cudagraphs": False}):
        example = torch.zeros(1, dtype=torch.int64, device=device)
        graph = make_fx(draw, tracing_mode="symbolic")(example, 1 << 20)
        fakes = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
        mode = fakes[0].fake_mode
        with V.set_fake_mode(mode), torch._guards.tracing(torch._guards.TracingContext(mode)):
            return compile_fx_inner(graph, fakes)
