"""The one comparison of a compiled result with an eager one. It tells a bug from rounding."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from graphmin_widget._torch.tensors import wrapped_tensors
from graphmin_widget.case.restoring import widened
from graphmin_widget.checks import tolerances
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.evidence import first_indices, picture
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.tolerances import Tolerance

# A difference is a bug when it is this many times what rounding was seen to cause.
_NOISE_FACTOR = 4
_GROSS = 10  # times the tolerance
_EXAMPLES = 3
# The same value from a float64 run, and then from runs with other rounding errors.
References = Callable[[], list[Any]]


class Mismatch(NamedTuple):
    kind: str  # "dtype", "shape", "nan", "values", or an aspect
    where: Difference
    details: str

    def failure(self, subject: str, suspects: tuple[str, ...] = ()) -> Failure:
        what = {"nan": "NaN or infinity"}.get(self.kind, self.kind)
        text, title = f"mismatch in {subject}: {self.details}", f"Wrong {what} in {subject}"
        identity = (self.kind,)
        return Failure("mismatch", text, title, identity, suspects, "run", "mismatch", self.where)


def compare(
    where: Difference,
    actual: Any,
    expected: Any,
    check: Check,
    tolerance: Tolerance,
    references: References = list,
    floor: float = 0,
) -> Mismatch | None:
    """`floor` is the size below which an element is itself only noise."""
    if mismatch := compare_form(where, actual, expected):
        return mismatch
    got, want = _as_tensor(actual), _as_tensor(expected)
    if want is None or got is None or torch.equal(_wide(want), _wide(got)):
        return None
    scale = min(max(typical(want), floor), 1)
    is_given = check.rtol is not None or check.atol is not None
    if not (is_given or _is_inexact(want)):
        tolerance = tolerances.EXACT

    pair = got, want = _wide(got), _wide(want)

    def outside(limit: float) -> tuple[Difference, torch.Tensor]:
        rtol = limit if check.rtol is None else check.rtol
        atol = float(f"{limit * scale:.0e}") if check.atol is None else check.atol
        bad = ~torch.isclose(*pair, rtol, atol, equal_nan=True) if rtol or atol else _unlike(*pair)
        return replace(where, rtol=rtol, atol=atol), bad

    where, bad = outside(tolerance.least)
    if bad.any() and not is_given:
        runs = (run for run in map(_as_tensor, references()) if run is not None)
        if alike := [_wide(run) for run in runs if run.shape == want.shape]:
            bad &= _beyond_rounding(want, got, alike, where)
        else:
            where, bad = outside(tolerance.unmeasured)
    return _described(where, want, got, bad) if bad.any() else None


def compare_form(
    where: Difference, actual: Any, expected: Any, sizes: bool = True
) -> Mismatch | None:
    got, want = _as_tensor(actual), _as_tensor(expected)
    if want is None or got is None:
        is_text = isinstance(expected, str | bytes | None)
        differs = (want is None) != (got is None) or (is_text and actual != expected)
        return (
            Mismatch("dtype", where, f"{actual!r:.80}, expected {expected!r:.80}")
            if differs
            else None
        )
    dtypes = [getattr(value, "dtype", type(value).__name__) for value in (actual, expected)]
    if dtypes[0] != dtypes[1]:
        return Mismatch("dtype", where, "dtype {}, expected {}".format(*dtypes))
    if want.dim() != got.dim() or (sizes and want.shape != got.shape):
        return Mismatch("shape", where, f"shape {list(got.shape)}, expected {list(want.shape)}")
    return None


def of_values(actual: Any, expected: Any, check: Check, is_rounded: bool) -> Mismatch | None:
    """Compares two values with no graph to go by. `is_rounded` says that other kernels made one."""
    want = _as_tensor(expected)
    tolerance = tolerances.EXACT if want is None else tolerances.of_dtype(want.dtype)
    if not is_rounded:
        tolerance = tolerance._replace(unmeasured=tolerance.least)
    return compare(Difference("output", ""), actual, expected, check, tolerance)


def plain_difference(actual: Any, expected: Any) -> str:
    """Says how two values from the same kernels differ, or returns "" if they agree."""
    mismatch = of_values(actual, expected, Check(), is_rounded=False)
    return mismatch.details if mismatch else ""


def typical(tensor: torch.Tensor) -> float:
    return float(_wide(tensor).abs().double().nan_to_num(0, 0, 0).mean()) if tensor.numel() else 0


def gradient_floor(sizes: list[Any]) -> Any:
    """A gradient that should be zero is rounding noise, which scales with the other gradients."""
    return 0.1 * sum(sizes) / max(len(sizes), 1)


def _described(
    where: Difference, want: torch.Tensor, got: torch.Tensor, bad: torch.Tensor
) -> Mismatch:
    nonfinite = bad & ~(want.isfinite() & got.isfinite())
    kind, shown = ("nan", nonfinite) if nonfinite.any() else ("values", bad)
    errors = _distance(got, want) * bad
    distance = 0.0 if kind == "nan" else errors.max().item()
    extent = "in NaN or infinity" if kind == "nan" else f"by up to {distance:.4g}"
    lines = [f"{int(bad.sum())} of {bad.numel()} elements differ, {extent}"]
    examples = tuple(
        (str(index), _number(want[tuple(index)].item()), _number(got[tuple(index)].item()))
        for index in first_indices(shown, _EXAMPLES)
    )
    lines += ["  at {}: expected {}, got {}".format(*example) for example in examples]
    drawn = picture(errors / distance if distance else bad)
    where = replace(where, examples=examples, picture=drawn, largest_error=distance)
    return Mismatch(kind, where, "\n".join(lines))


def _beyond_rounding(
    want: torch.Tensor, got: torch.Tensor, runs: list[torch.Tensor], where: Difference
) -> torch.Tensor:
    reference, samples = runs[0], [want, *runs[1:]]
    if not _is_inexact(want):  # rounding flips whole elements here, at near ties
        flips = max(int((sample != reference).sum()) for sample in samples)
        wrong = got != reference
        return wrong & (wrong.sum() > _NOISE_FACTOR * flips)
    errors = functools.reduce(torch.maximum, (_distance(each, reference) for each in samples))
    own, tolerance = _distance(got, reference), where.atol + where.rtol * reference.abs()
    finite = got.isfinite() & reference.isfinite()
    wrong = ~finite | (own > _NOISE_FACTOR * _noise_at_each_magnitude(errors, reference))
    # A few ill-conditioned elements, or tokens sent to another expert, must not excuse the others.
    is_noisy = errors > tolerance
    gross = ~is_noisy & (own > _GROSS * tolerance)
    wrong |= gross & (gross.sum() > max(_NOISE_FACTOR * int(is_noisy.sum()), gross.numel() // 10))
    beyond = own > torch.maximum(tolerance, _NOISE_FACTOR * errors)
    wrong |= beyond & (beyond.sum() > max(beyond.numel() // 2, 16))
    close = torch.isclose(
        got.to(reference.dtype), reference, where.rtol, where.atol, equal_nan=True
    )
    return wrong & ~close


def _noise_at_each_magnitude(errors: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """The largest error among elements not much larger, so that a mask's -1e9 excuses nothing."""
    magnitudes = reference.abs().double().nan_to_num(0, 0, 0)
    ascending, order = magnitudes.flatten().sort()
    largest_so_far = errors.flatten()[order].cummax(0).values
    reach = magnitudes.clamp(min=ascending[len(ascending) // 2]) * _NOISE_FACTOR
    return largest_so_far[torch.searchsorted(ascending, reach.contiguous(), right=True) - 1]


def _as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, bool | int | float | complex):
        return torch.tensor(value, device="cpu")
    if not isinstance(value, torch.Tensor):
        return None
    value = value.detach()
    if value.is_meta:
        return torch.zeros_like(value, device="cpu")
    if value.is_nested:
        value = torch.nested.to_padded_tensor(value, 0)
    elif parts := wrapped_tensors(value):
        alike = (part for part in parts if (part.shape, part.dtype) == (value.shape, value.dtype))
        value = next(alike, value)
    return (value.dequantize() if value.is_quantized else value).to_dense().cpu()


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(widened(tensor.dtype) if _is_inexact(tensor) else torch.int64)


def _unlike(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a != b) & ~(a.isnan() & b.isnan())


def _distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a - b).abs().double().nan_to_num(0, 0, 0)


def _number(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
