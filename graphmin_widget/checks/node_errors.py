"""How far each returned value is from eager mode's, to show where an error starts and grows."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from graphmin_widget.checks import comparison
from graphmin_widget.runtime.observation import Observation


class NodeError(NamedTuple):
    name: str
    error: float  # the largest difference, relative to the element and a typical one; at most 1
    where: str  # the index of that element
    expected: str
    actual: str


@dataclass(frozen=True)
class NodeErrors:
    errors: tuple[NodeError, ...]


def between(expected: Observation, actual: Observation) -> NodeErrors:
    pairs = (
        (name, values, actual[place, name])
        for (place, name), values in expected.items()
        if place == "output"
    )
    found = (_of(name, want[0], got[0]) for name, want, got in pairs if want and got)
    return NodeErrors(tuple(filter(None, found)))


def _of(name: str, want: object, got: object) -> NodeError | None:
    if not (isinstance(want, torch.Tensor) and isinstance(got, torch.Tensor) and want.numel()):
        return None
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return NodeError(name, 1, "", *(f"{t.dtype} {list(t.shape)}" for t in (want, got)))
    shape, wide = want.shape, torch.complex128 if want.is_complex() else torch.float64
    want, got = (t.detach().to_dense().to(wide).flatten() for t in (want, got))
    ratios = ((got - want).abs() / (want.abs() + (comparison.typical(want) or 1))).nan_to_num(1)
    ratios = ratios.clamp(max=1).masked_fill((got == want) | (got.isnan() & want.isnan()), 0)
    at = ratios.argmax()
    index = [int(each) for each in torch.unravel_index(at, shape)] if shape else []
    values = (f"{t[at].item():.6g}" for t in (want, got))
    return NodeError(name, float(f"{ratios[at]:.2g}"), str(index), *values)
