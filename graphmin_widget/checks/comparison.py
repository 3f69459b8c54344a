"""Compares a compiled run with an eager one, and describes the first real difference."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch.tensors import wrapped_tensors
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.liveness import downstream
from graphmin_widget.case.restoring import widened
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import OtherSpec, TensorSpec, tensor_spec
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.evidence import first_indices, picture
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.rounding import precise_runs
from graphmin_widget.runtime.observation import Observation, Place

# Differences below these are always ignored.
_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}
_WITH_TF32 = _TOLERANCES | {torch.float32: _TOLERANCES[torch.float16]}  # it has as few bits
_USES_CUDNN = re.compile("conv(?!ert)|lstm|gru|rnn")
_FLOAT8_TOLERANCE = 0.1
# A difference is a bug when it is this many times what rounding was seen to cause.
_NOISE_FACTOR = 4
_GROSS = 10  # times the tolerance
_EXAMPLES = 3
Key = tuple[Place, str]


def find(
    case: Case, expected: Observation, actual: Observation, check: Check, runs: int = 1
) -> list[Failure]:
    """The first mismatch of each class: dtype, shape, nan and values.

    `runs` is how many times the graph was run on the same tensors.
    """
    precise = functools.cache(lambda: precise_runs(case, runs))
    tolerances, random = _tolerances_by_node(case), _random_keys(case, expected)
    gradients = [
        t.to_dense() for (place, _), ts in expected.items() if place == "gradient" for t in ts
    ]
    # A gradient that should be zero is rounding noise, which scales with the other gradients.
    floor = 0.1 * sum(map(_typical, gradients)) / max(len(gradients), 1)
    found: dict[tuple[str, ...], Failure] = {}
    for key in sorted(expected, key=functools.partial(_nearest_the_cause, case)):
        if len(expected[key]) != len(actual[key]):
            text = f"{len(actual[key])} values, expected {len(expected[key])}"
            found.setdefault(("shape",), _failure(case, "shape", Difference(*key), text))
            continue
        for index, pair in enumerate(zip(expected[key], actual[key], strict=True)):
            want, got = map(_as_tensor, pair)
            failure = _compare_form(case, key, pair, want, got, key in random)
            if not failure and key not in random and want is not None and got is not None:
                if torch.equal(want, got):
                    continue

                def references(key: Key = key, index: int = index) -> list[torch.Tensor | None]:
                    return [_as_tensor(run[key][index]) for run in precise()[0] if key in run]

                scale = max(_typical(want), floor if key[0] == "gradient" else 0)
                tolerance = tolerances[key[1]] if key[0] == "output" else max(tolerances.values())
                where = _tolerances(key, want, tolerance, min(scale, 1), check)
                given = check.rtol is not None or check.atol is not None
                failure = _compare_values(case, where, want, got, None if given else references)
            if failure:
                found.setdefault(failure.identity, failure)
    if found and precise.cache_info().currsize and (why := precise()[1]):
        note = f"\nThe float64 run failed ({why}), so only a large difference was counted."
        return [replace(failure, text=failure.text + note) for failure in found.values()]
    return list(found.values())


def tolerance_of(dtype: torch.dtype) -> float:
    return _TOLERANCES.get(dtype.to_real(), _FLOAT8_TOLERANCE)


def random_nodes(case: Case) -> set[str]:
    """Compilers draw their own random numbers, so what depends on any is not comparable."""
    return downstream(case.graph, (node.name for node in case.graph.nodes if node.facts.random))


def plain_difference(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    least: float = 0,
) -> str:
    """Describes how two values differ, without a float64 run. Returns "" if they agree.

    A tolerance that is not given comes from the dtype, and is at least `least`.
    """
    got, want = _as_tensor(actual), _as_tensor(expected)
    if want is None or got is None:
        is_text = isinstance(expected, str | bytes | None)
        differs = (want is None) != (got is None) or (is_text and actual != expected)
        return f"{actual!r:.80}, expected {expected!r:.80}" if differs else ""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{tensor_spec(got)}, expected {tensor_spec(want)}"
    if got.is_floating_point() and got.element_size() > 1 and torch.equal(got, want):
        return ""
    rtol, atol = plain_tolerances(want, rtol, atol, least)
    got, want = _wide(got), _wide(want)
    bad = ~torch.isclose(got, want, rtol, atol, equal_nan=True)
    if not bad.any():
        return ""
    index = tuple(first_indices(bad, 1)[0])
    return (
        f"{int(bad.sum())} of {bad.numel()} elements differ; at {list(index)}: "
        f"expected {_number(want[index].item())}, got {_number(got[index].item())}"
    )


def plain_tolerances(
    want: torch.Tensor, rtol: float | None, atol: float | None, least: float
) -> tuple[float, float]:
    own = max(tolerance_of(want.dtype), least) if _is_inexact(want) else 0.0
    return own if rtol is None else rtol, own * _typical(want) if atol is None else atol


def _compare_form(
    case: Case,
    key: Key,
    pair: tuple[Any, Any],
    want: torch.Tensor | None,
    got: torch.Tensor | None,
    is_random: bool,
) -> Failure | None:
    where = Difference(*key)
    if want is None or got is None:
        same = want is None and got is None
        return (
            None if same else _failure(case, "dtype", where, f"{pair[1]!r}, expected {pair[0]!r}")
        )
    dtypes = [getattr(value, "dtype", type(value).__name__) for value in pair]
    if dtypes[0] != dtypes[1]:
        return _failure(case, "dtype", where, f"dtype {dtypes[1]}, expected {dtypes[0]}")
    # A random mask selects a random number of elements.
    if want.dim() != got.dim() or (want.shape != got.shape and not is_random):
        return _failure(
            case, "shape", where, f"shape {list(got.shape)}, expected {list(want.shape)}"
        )
    return None


def _compare_values(
    case: Case,
    where: Difference,
    want: torch.Tensor,
    got: torch.Tensor,
    references: Callable[[], list[torch.Tensor | None]] | None,
) -> Failure | None:
    exact = not _is_inexact(want)
    want, got = _wide(want), _wide(got)
    close = functools.partial(torch.isclose, rtol=where.rtol, atol=where.atol, equal_nan=True)
    bad = want != got if exact and references else ~close(got, want)
    if bad.any() and references:
        runs = [_wide(run) for run in references() if run is not None and run.shape == want.shape]
        if runs:
            wrong = _beyond_rounding(want, got, runs, exact)
            if not exact:
                wrong |= _wrong_where_rounding_is_not(want, got, runs, where)
            bad &= wrong & ~close(got.to(runs[0].dtype), runs[0])
        elif not exact:  # no reference: only a large difference counts
            bad &= ~torch.isclose(
                got, want, _GROSS * where.rtol, _GROSS * where.atol, equal_nan=True
            )
    if not bad.any():
        return None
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
    return _failure(case, kind, where, "\n".join(lines))


def _beyond_rounding(
    want: torch.Tensor, got: torch.Tensor, runs: list[torch.Tensor], exact: bool
) -> torch.Tensor:
    reference, samples = runs[0], [want, *runs[1:]]
    if exact:  # rounding flips whole elements here, at near ties
        flips = max(int((sample != reference).sum()) for sample in samples)
        wrong = got != reference
        return wrong & (wrong.sum() > _NOISE_FACTOR * flips)
    errors = torch.stack([_distance(sample, reference) for sample in samples]).amax(0)
    noise = _noise_at_each_magnitude(errors, reference)
    finite = got.isfinite() & reference.isfinite()
    return ~finite | (_distance(got, reference) > _NOISE_FACTOR * noise)


def _wrong_where_rounding_is_not(
    want: torch.Tensor, got: torch.Tensor, runs: list[torch.Tensor], where: Difference
) -> torch.Tensor:
    """A few ill-conditioned elements must not excuse a gross error in many of the others."""
    reference = runs[0]
    tolerance = where.atol + where.rtol * reference.abs()
    errors = torch.stack([_distance(sample, reference) for sample in (want, *runs[1:])])
    is_noisy = errors.amax(0) > tolerance
    wrong = ~is_noisy & (_distance(got, reference) > _GROSS * tolerance)
    return wrong & (wrong.sum() > max(_NOISE_FACTOR * int(is_noisy.sum()), wrong.numel() // 10))


def _noise_at_each_magnitude(errors: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """The largest error among elements not much larger, so that a mask's -1e9 excuses nothing."""
    magnitudes = reference.abs().double().nan_to_num(0, 0, 0)
    ascending, order = magnitudes.flatten().sort()
    largest_so_far = errors.flatten()[order].cummax(0).values
    reach = magnitudes.clamp(min=ascending[len(ascending) // 2]) * _NOISE_FACTOR
    return largest_so_far[torch.searchsorted(ascending, reach.contiguous(), right=True) - 1]


def _failure(case: Case, kind: str, where: Difference, details: str) -> Failure:
    graph, name = case.graph, where.name
    if where.place == "output":
        subject, suspects = f"output {graph.outputs.index(name)} ({name})", [name]
    elif where.place == "input":
        subject = f"input {name} after the call"
        owners = graph[name].facts.aliases
        suspects = [node.name for node in reversed(graph.nodes) if node.facts.writes & owners]
    else:
        subject, suspects = f"the gradient of {name}", graph.users[name][::-1]
    what = {"nan": "NaN or infinity"}.get(kind, kind)
    text, title = f"mismatch in {subject}: {details}", f"Wrong {what} in {subject}"
    return Failure("mismatch", text, title, (kind,), tuple(suspects), "run", "mismatch", where)


def _nearest_the_cause(case: Case, key: Key) -> tuple[int, int]:
    """Errors spread forward through values, and backward through gradients."""
    place, name = key
    position = case.graph.position
    if place == "gradient":
        return 2, -max((position[user] for user in case.graph.users[name]), default=position[name])
    return int(place == "output"), position[name]


def _tolerances(
    key: Key, want: torch.Tensor, tolerance: float, scale: float, check: Check
) -> Difference:
    if check.rtol is not None or check.atol is not None:
        rtol = tolerance if check.rtol is None else check.rtol
        return Difference(*key, rtol, tolerance * scale if check.atol is None else check.atol)
    if not _is_inexact(want):
        return Difference(*key)
    return Difference(*key, tolerance, float(f"{tolerance * scale:.0e}"))


def _tolerances_by_node(case: Case) -> dict[str, float]:
    """Each node's tolerance, set by the least precise float type that its value depends on."""
    found: dict[str, float] = {}
    for node in case.graph.nodes:
        by_dtype = _WITH_TF32 if _may_use_tf32(node, case.settings) else _TOLERANCES
        spec, own = node.facts.spec, by_dtype[torch.float64]
        if isinstance(spec, TensorSpec) and spec.dtype.to_real().is_floating_point:
            own = by_dtype.get(spec.dtype.to_real(), _FLOAT8_TOLERANCE)
        elif isinstance(spec, OtherSpec) and spec.kind == "tensors":
            own = by_dtype[torch.float32]
        found[node.name] = max([own, *(found[name] for name in node.operands)])
    return found


def _may_use_tf32(node: Node, settings: Settings) -> bool:
    if any(name.endswith("_precision") for name in settings.state):
        return True
    # cuDNN uses it by default. A module or a subgraph may hold such a call.
    return (
        settings.device.startswith("cuda")
        and settings.state.get("cudnn_tf32", True)
        and (node.attribute is not None or bool(_USES_CUDNN.search(node.family)))
    )


def _random_keys(case: Case, seen: Observation) -> set[Key]:
    random = random_nodes(case)
    in_outputs = not random.isdisjoint(case.graph.outputs)
    return {key for key in seen if key[1] in random or (key[0] == "gradient" and in_outputs)}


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


def _distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a - b).abs().double().nan_to_num(0, 0, 0)


def _typical(tensor: torch.Tensor) -> float:
    return float(_wide(tensor).abs().double().nan_to_num(0, 0, 0).mean()) if tensor.numel() else 0


def _number(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
