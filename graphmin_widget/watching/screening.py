"""The cheap test that every run gets: how far each compiled result is from the eager one."""

import itertools
import math
from typing import Any, NamedTuple

import torch

from graphmin_widget._torch.tensors import plain_parts
from graphmin_widget.checks import comparison, tolerances
from graphmin_widget.checks.tolerances import Tolerance
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.replica import Key, Results

_TINY = 1e-30
_SAMPLE = 4096


class Gap(NamedTuple):
    """The first three are relative to each element's size, plus that of a typical element."""

    median: float = 0.0
    mean: float = 0.0
    worst: float = 0.0
    odd: float = 0.0  # elements that differ and are not both finite

    def exceeds(self, limit: "Gap") -> bool:
        return any(own > most for own, most in zip(self, limit, strict=True))

    def times(self, factor: float) -> "Gap":
        return Gap(*(part * factor for part in self))


class Measure(NamedTuple):
    gap: Gap
    tolerance: Tolerance
    largest: float = 0.0  # the largest absolute difference
    typical: float = 0.0
    nonfinite: float = 0.0  # elements in which either result is
    flips: float = 0.0  # of integers, or of the argmax of half-precision scores
    among: float = 0.0


def widest(*gaps: Gap) -> Gap:
    return Gap(*map(max, zip(*gaps, strict=True)))


def within(limit: float) -> Gap:
    return Gap(limit, limit, limit)


class Screen:
    """Takes eager results one at a time. It waits for a device only once, in `measures`."""

    def __init__(self, actual: Results, tolerance: Tolerance) -> None:
        self.actual, self._tolerance = actual, tolerance
        self._figures: dict[Key, tuple[Tolerance, Any]] = {}
        gradients = (dense(v) for (place, _), v in actual.items() if place == "gradient")
        sizes = [_wide(g).abs().mean().nan_to_num(0, 0, 0) for g in gradients if g.numel()]
        self.floor = comparison.gradient_floor(sizes)

    def add(self, key: Key, expected: Any) -> None:
        if key not in self.actual:
            return
        want, got = comparable(expected, self.actual[key], key)
        own = tolerances.of_dtype(want.dtype)
        tolerance = max(own, self._tolerance) if own.least else own
        figures: Any = [0.0] * 9
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            figures[:3] = [math.inf] * 3
        elif want.numel() and not own.least:
            flips = (want != got).sum()
            figures = [0, flips / want.numel(), flips.clamp(max=1), 0, 0, 0, 0, flips, want.numel()]
        elif want.numel():
            floor = self.floor if key[0] == "gradient" else 0
            figures[:7] = _distances(_wide(want), _wide(got), floor, tolerance.least)
            if key[0] == "output" and want.element_size() == 2 and want.dim() > 1 < want.size(-1):
                flipped = got.argmax(-1) != want.argmax(-1)
                figures[7:] = flipped.sum(), flipped.numel()
        self._figures[key] = tolerance, figures

    def measures(self) -> dict[Key, Measure]:
        parts = [part for _, figures in self._figures.values() for part in figures]
        waiting = [i for i, part in enumerate(parts) if torch.is_tensor(part) and not part.is_cpu]
        if waiting:
            device = parts[waiting[0]].device
            stacked = torch.stack([parts[i].to(device, torch.float32) for i in waiting])
            for index, number in zip(waiting, stacked.tolist(), strict=True):
                parts[index] = number
        numbers, measures = map(float, parts), {}
        for key, (tolerance, figures) in self._figures.items():
            own = list(itertools.islice(numbers, len(figures)))
            measures[key] = Measure(Gap(*own[:4]), tolerance, *own[4:])
        return measures


def comparable(want: Any, got: Any, key: Key) -> tuple[torch.Tensor, torch.Tensor]:
    if key[0] in ("gradient", "tangent") and (want is None) != (got is None):
        want, got = (torch.zeros_like(b) if a is None else a for a, b in ((want, got), (got, want)))
    if getattr(want, "placements", None) != getattr(got, "placements", None):
        raise Unwatchable("shard a result in another way than eager mode does")
    return dense(want), dense(got)


def dense(value: Any) -> torch.Tensor:
    """One plain tensor that holds the value."""
    if not isinstance(value, torch.Tensor):
        is_number = isinstance(value, bool | int | float | complex)
        return torch.tensor(value if is_number else [], device="cpu")
    if type(value) is not torch.Tensor and len(parts := plain_parts(value)) > 1:
        flat = [_wide(part.detach()).flatten().double() for part in parts]
        return torch.cat(flat).to(value.dtype)
    value = (value if type(value) is torch.Tensor else parts[0]).detach()
    return value if value.layout == torch.strided else value.to_dense()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.float() if tensor.element_size() < 4 else tensor


def _distances(want: torch.Tensor, got: torch.Tensor, floor: Any, least: float) -> list[Any]:
    distance, odd, nonfinite = (got - want).abs_(), 0, 0
    # Looking at a number costs nothing on the CPU, and there it saves most passes.
    if want.is_cpu and math.isfinite(largest := float(distance.amax())):
        typical: Any = float(torch.linalg.vector_norm(want, 1)) / want.numel() if largest else 0
        if (ratio := largest / min(max(typical, float(floor), _TINY), 1)) <= least:
            return [0, 0, ratio, 0, largest, typical, 0]
    else:
        is_odd, unlike = ~distance.isfinite(), (got != want) & ~(got.isnan() & want.isnan())
        odd, nonfinite = (unlike & is_odd).sum(), is_odd.sum()  # type: ignore[assignment]
        distance, want = distance.nan_to_num_(0, 0, 0), want.nan_to_num(0, 0, 0)
    sizes, most = want.abs(), distance.amax()
    typical = sizes.mean()
    ratios = distance.div_(sizes.add_(typical.clamp(min=floor).clamp(_TINY, 1)))
    sample = ratios.flatten()[:: 1 + 2 * (ratios.numel() // _SAMPLE)]
    median = sample.sort().values[len(sample) // 2]
    return [median, ratios.mean(), ratios.amax(), odd, most, typical, nonfinite]
