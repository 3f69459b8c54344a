"""Random operators, in the form in which a compiled run's draws can be given to eager mode.

A compiler rewrites them: dropout may become `bernoulli_`, `native_dropout`, or a seed of Inductor.
"""

import math
import re
from typing import Any

import torch

from graphmin_widget._torch import dispatch, inductor_random
from graphmin_widget.case.structure import leaves

_VARIANT = re.compile(r"(_functional|_like|_out)?_?$")
# These compute as well as draw, so what they are given must be compared too.
READS_ITS_ARGUMENTS = re.compile("attention|rnn|lstm|multinomial|poisson|gamma|binomial|rrelu")
_SIGMAS = 7


def is_draw(op: Any, given: dict[str, Any]) -> bool:
    """Attention is marked as random even without dropout, and so is its backward pass."""
    is_off = given.get("dropout_p", given.get("dropout")) == 0
    is_off |= given.get("train", given.get("training")) is False
    return not is_off and not dispatch.name_of(op).endswith("backward")


def family_of(op: Any) -> str:
    return _VARIANT.sub("", dispatch.name_of(op), count=1)


def keep_of(op: Any, given: dict[str, Any]) -> float | None:
    """The share of elements that are kept, if the operator draws a mask."""
    family, p = family_of(op), given.get("p")
    if family not in ("native_dropout", "bernoulli") or not isinstance(p, int | float):
        return None
    return round(p if family == "bernoulli" else 1 - p, 12)


def template_of(given: dict[str, Any]) -> Any:
    return given.get("self", given.get("input"))


def odd_share(kept: int, count: int, keep: float) -> str:
    """Describes a mask that chance cannot explain, or returns ""."""
    if abs(kept - keep * count) <= _SIGMAS * math.sqrt(count * keep * (1 - keep)) + _SIGMAS:
        return ""
    return f"it keeps {kept / count:.1%} of {count:,} elements, expected {keep:.1%}"


def check_arguments(op: Any, given: dict[str, Any]) -> None:
    """Raises as eager mode does on a bad probability or spread. On a GPU that would be fatal."""
    read = leaves(given, torch.Tensor)
    is_checked = family_of(op) in ("bernoulli", "normal") and keep_of(op, given) is None
    if is_checked and read and all(t.is_cpu for t in read) and not dispatch.written_by(op):
        op(**given | {"generator": torch.Generator()})


def from_seed(op: Any, given: dict[str, Any], seed: torch.Tensor) -> torch.Tensor | None:
    """What Inductor's kernel drew in place of the operator. None if we do not know its formula."""
    family, like, keep = family_of(op), template_of(given), keep_of(op, given)

    def drawn(how: Any, shape: Any = None) -> torch.Tensor:
        if like is None:
            shape = given.get("size") if shape is None else shape
            return inductor_random.drawn(seed, math.prod(shape), how).view(shape)
        strides = torch.empty_like(like, device="meta").stride()  # it draws in memory order
        return inductor_random.drawn(seed, like.numel(), how).as_strided(like.shape, strides)

    if keep is not None:
        if family != "native_dropout" and not like.is_cpu:
            return None
        above, is_half = round(1 - keep, 12), like.element_size() == 2
        return drawn(inductor_random.Mask(above, like.dtype)) if is_half else drawn("rand") > above
    dtype = given.get("dtype") or (torch.get_default_dtype() if like is None else like.dtype)
    if family in ("rand", "randn"):
        return drawn(family).to(dtype)
    if family == "randint":
        dtype = dtype if isinstance(dtype, torch.dtype) else torch.int64
        return drawn((given.get("low") or 0, given["high"])).to(dtype)
    if family == "bernoulli" and "p" not in given:
        return (inductor_random.drawn(seed, like.numel(), "rand").view(like.shape) < like).to(dtype)
    if family == "normal" and like is None:
        mean, std = given["mean"], given["std"]
        tensors = [each for each in (mean, std) if isinstance(each, torch.Tensor)]
        shape = torch.broadcast_shapes(*(each.shape for each in tensors)) if tensors else None
        return mean + std * drawn("randn", shape).to(tensors[0].dtype if tensors else dtype)
    return None
