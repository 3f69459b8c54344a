"""NaN or infinity in the results of a graph whose inputs are all finite."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.evidence import first_indices, picture
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    Results,
    ScriptParts,
)
from graphmin_widget.checks.report import Disqualified
from graphmin_widget.runtime.observation import Observation


def nan() -> Check:
    """Looks for NaN or infinity in the results when all inputs are finite: `check=nan()`."""
    return Check(("nan",))


def _in_results(results: Results) -> list[Failure]:
    found = _find(results.case, results.actual, results.check.allows_masks)
    if not found and (why := _why_it_does_not_count(results.actual)):
        results.emit(Disqualified(why))
    return found


def _find(case: Case, seen: Observation, allows_masks: bool) -> list[Failure]:
    """Returns the most specific description of the failure first."""
    restorer = Restorer(case.values)
    restorer.restore(case.values)
    inputs = _floats(restorer.tensors.values())
    has_masks = not all(tensor.isfinite().all() for tensor in inputs)
    if has_masks and not (allows_masks and all((t < math.inf).all() for t in inputs)):
        return []
    # NaN and infinity are separate failures, since a mask's -inf is often intended.
    tests = {"NaN": torch.isnan} | ({} if has_masks else {"infinity": torch.isinf})
    keys = sorted(seen, key=lambda key: (key[0] == "gradient", case.graph.position[key[1]]))
    for word, test in tests.items():
        for place, name in keys:
            for tensor in _floats(seen[place, name]):
                if (bad := test(tensor)).any():
                    premise = "no input holds NaN" if has_masks else "every input is finite"
                    text = (
                        f"nan: {word} in {int(bad.sum())} of {bad.numel()} elements of {place} "
                        f"{name}, though {premise}\nfirst at {first_indices(bad, 1)[0]}"
                    )
                    title = f"{word} in {place} {name}"
                    where = Difference(place, name, picture=picture(bad))
                    failure = Failure("nan", text, title, (word,), (name,), "run", "nan", where)
                    # Otherwise the gradient of sqrt(0) could be shrunk to the value of sqrt(-1).
                    in_gradients = replace(failure, identity=(word, "only in gradients"))
                    return [in_gradients, failure] if place == "gradient" else [failure]
    return []


def _why_it_does_not_count(seen: Observation) -> str:
    """For a run in which `_find` found nothing. Returns "" if the results really are finite."""
    results = _floats(v for (place, _), values in seen.items() if place != "input" for v in values)
    if all(tensor.isfinite().all() for tensor in results):
        return ""
    word = "NaN" if any(tensor.isnan().any() for tensor in results) else "infinity"
    return f"it still gives {word}, but one of its inputs is already NaN or infinite"


def _floats(values: Iterable[Any]) -> list[torch.Tensor]:
    tensors = (value.detach() for value in values if isinstance(value, torch.Tensor))
    return [
        t if t.element_size() > 1 else t.float()
        for t in tensors
        if t.is_floating_point() or t.is_complex()
    ]


def _ending(script: ScriptParts) -> list[str]:
    assert script.failure.difference
    lines, value = script.compiled_run(), script.value_at(script.failure.difference)
    if script.check.allows_masks and script.failure.identity[0] == "NaN":
        return [*lines, f'assert not {value}.isnan().any(), "nan came out"']
    return [*lines, f'assert {value}.isfinite().all(), "nan or infinity came out"']


KIND = FailureKind(nan, in_results=_in_results, ending=_ending)
