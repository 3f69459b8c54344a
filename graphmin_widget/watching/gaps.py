"""The cheap test that every run gets: how far each compiled result is from the eager one."""

import math
from typing import Any, NamedTuple

import torch

from graphmin_widget.checks.comparison import tolerance_of
from graphmin_widget.watching.replica import Key, Results

_TINY = 1e-30


class Gap(NamedTuple):
    """The first two are relative to each element's size, plus that of a typical element."""

    mean: float = 0.0
    worst: float = 0.0
    odd: float = 0.0  # elements that differ and are not both finite

    def exceeds(self, limit: "Gap") -> bool:
        return any(own > most for own, most in zip(self, limit, strict=True))

    def times(self, factor: float) -> "Gap":
        return Gap(*(part * factor for part in self))


class Measure(NamedTuple):
    gap: Gap
    tolerance: float = 0.0  # for this dtype
    largest: float = 0.0  # the largest absolute difference
    typical: float = 0.0
    is_finite: bool = True  # both results are


def widest(*gaps: Gap) -> Gap:
    return Gap(*map(max, zip(*gaps, strict=True)))


def measured(expected: Results, actual: Results) -> dict[Key, Measure]:
    pairs = {key: _comparable(expected.get(key), got, key) for key, got in actual.items()}
    typicals = {key: _typical(pair[0]) for key, pair in pairs.items() if pair}
    gradients = [size for (place, _), size in typicals.items() if place == "gradient"]
    # A gradient that should be zero is rounding noise, which scales with the other gradients.
    floor = 0.1 * sum(gradients) / max(len(gradients), 1)
    return {
        key: _measure(*pair, typicals[key], floor) if pair else Measure(Gap(math.inf, math.inf))
        for key, pair in pairs.items()
    }


def _comparable(want: Any, got: Any, key: Key) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Two dense tensors of one shape and dtype, or None if the values differ in form."""
    if key[0] == "gradient" and (want is None) != (got is None):
        want, got = (torch.zeros_like(b) if a is None else a for a, b in ((want, got), (got, want)))
    want, got = _as_tensor(want), _as_tensor(got)
    return (want, got) if (want.dtype, want.shape) == (got.dtype, got.shape) else None


def _as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.detach() if value.layout == torch.strided else value.detach().to_dense()
    return torch.tensor(value if isinstance(value, bool | int | float | complex) else [])


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.float() if tensor.element_size() < 4 else tensor


def _typical(tensor: torch.Tensor) -> float:
    if not (_is_inexact(tensor) and tensor.numel()):
        return 0.0
    sizes = _wide(tensor).abs()
    mean = float(sizes.mean())
    return mean if math.isfinite(mean) else float(sizes.nan_to_num_(0, 0, 0).cpu().double().mean())


def _measure(want: torch.Tensor, got: torch.Tensor, typical: float, floor: float) -> Measure:
    if not want.numel():
        return Measure(Gap())
    if not _is_inexact(want):
        flips = 0 if torch.equal(want, got) else int((want != got).sum())
        return Measure(Gap(flips / want.numel(), min(flips, 1)))
    tolerance, scale = tolerance_of(want.dtype), min(max(typical, floor, _TINY), 1)
    want, got = _wide(want), _wide(got)
    distance = (got - want).abs_()
    largest, odd = float(distance.amax()), 0
    if is_finite := math.isfinite(largest):
        if largest <= tolerance * scale:  # the usual case, which needs no more passes
            return Measure(Gap(largest / scale, largest / scale), tolerance, largest, typical)
    else:
        unlike = (got != want) & ~(got.isnan() & want.isnan())
        odd = int((unlike & ~distance.isfinite()).sum())
        largest = float(distance.nan_to_num_(0, 0, 0).amax())
        want = want.nan_to_num(0, 0, 0)
    ratio = distance.div_(want.abs().add_(scale))
    gap = Gap(float(ratio.mean()), float(ratio.amax()), odd)
    return Measure(gap, tolerance, largest, typical, is_finite)
