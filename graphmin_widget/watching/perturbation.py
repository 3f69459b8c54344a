"""Other ways to run a replica, which show how much of a difference rounding can explain."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from graphmin_widget._torch import dispatch
from graphmin_widget.case.restoring import widened
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.jobs.survey import UNINITIALISED
from graphmin_widget.watching.playback import Variant

_HASHES = (40503, 28657)
_ULPS_IN_FLOAT32 = 32  # a matrix product rounds many times, and a half type only once
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def nudges(dtypes: set[torch.dtype]) -> Iterator[Variant]:
    """Each changes the inputs in their last bits.

    A value that lies almost on a kink, such as ReLU's zero or a tie in `argmax`, can fall on either
    side of it in a correct kernel. That changes a gradient by far more than rounding in float64
    shows. Each nudge is also made in the opposite direction, so that one of the two crosses it.
    """
    size = max((_step(dtype) for dtype in dtypes if dtype.itemsize > 1), default=0.0)
    for multiplier in _HASHES:
        for signed in (size, -size):
            yield Variant(change=partial(_nudged, multiplier, signed))


def in_float64() -> Variant:
    def perform(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten.view.dtype:
            raise TypeError("It reads the bits of a float.")
        if op.is_view or dispatch.written_by(op):
            return op(*args, **kwargs)
        args, kwargs = map_leaves(_wide, (tuple(args), kwargs))
        return map_leaves(_wide, op(*args, **kwargs))

    return Variant(_wide, perform)


def with_memory_holding(value: int) -> Variant:
    """A result that depends on this was computed from uninitialised memory."""

    def perform(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        return result.fill_(value) if dispatch.name_of(op) in UNINITIALISED else result

    return Variant(perform=perform)


def _wide(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return widened(value)
    return value.to(widened(value.dtype)) if isinstance(value, torch.Tensor) else value


def _step(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps * (_ULPS_IN_FLOAT32 if dtype.itemsize > 2 else 1)


def _nudged(multiplier: int, size: float, tensor: torch.Tensor) -> torch.Tensor:
    """Equal values stay equal and round ones stay as they are, since real bugs can need both."""
    if not tensor.is_floating_point() or tensor.element_size() not in _INTEGERS:
        return tensor
    low_bits = tensor.view(_INTEGERS[tensor.element_size()]).int() & 0x7FFF
    direction = (low_bits * multiplier % 251 - 125) / 125
    is_round = low_bits & (0x7 if tensor.element_size() == 2 else 0xFFF) == 0
    wide = tensor.double() if tensor.element_size() == 8 else tensor.float()
    moved = (wide + wide * direction * size).to(tensor.dtype)
    return torch.where(is_round | ~moved.isfinite(), tensor, moved)
