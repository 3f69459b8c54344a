"""Measures how much a result changes when the inputs change in their last bits.

A value that lies almost on a kink, such as ReLU's zero or a tie in `argmax`, can fall on either
side of it in a correct kernel. That changes a gradient by far more than rounding in float64 shows.
Each nudge is also made in the opposite direction, so that one of the two crosses the kink.
"""

from functools import partial

import torch

from graphmin_widget.watching import gaps
from graphmin_widget.watching.gaps import Gap
from graphmin_widget.watching.replica import Gradients, Key, Replica, Results

_HASHES = (40503, 28657)
_ULPS_IN_FLOAT32 = 32  # a matrix product rounds many times, and a half type only once
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def noise(replica: Replica, seeds: Gradients | None, expected: Results) -> dict[Key, Gap]:
    size = max(map(_step, replica.graph.dtypes), default=0.0)
    found = dict.fromkeys(expected, Gap())
    for multiplier in _HASHES:
        for signed in (size, -size):
            results = replica.again(seeds, partial(_nudged, multiplier, signed))
            results = {key: results[key] for key in expected}
            for key, measure in gaps.measured(expected, results).items():
                found[key] = gaps.widest(found[key], measure.gap)
    return found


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
