"""Finds NaN or infinity in the results of a graph whose inputs are all finite."""

from collections.abc import Iterable
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.checks.evidence import first_indices, picture
from graphmin_widget.checks.failure import Difference, Failure
from graphmin_widget.runtime.observation import Observation


def find(case: Case, seen: Observation) -> Failure | None:
    restorer = Restorer(case.values)
    restorer.restore(case.values)
    if not all(tensor.isfinite().all() for tensor in _floats(restorer.tensors.values())):
        return None
    # NaN and infinity are separate failures, since a mask's -inf is often intended.
    for word, test in (("NaN", torch.isnan), ("infinity", torch.isinf)):
        for (place, name), values in sorted(
            seen.items(), key=lambda item: case.graph.position[item[0][1]]
        ):
            for tensor in _floats(values):
                if (bad := test(tensor)).any():
                    text = (
                        f"nan: {word} in {int(bad.sum())} of {bad.numel()} elements of {place} "
                        f"{name}, though every input is finite\n"
                        f"first at {first_indices(bad, 1)[0]}"
                    )
                    title = f"{word} in {place} {name}"
                    where = Difference(place, name, picture=picture(bad))
                    return Failure("nan", text, title, (word,), (name,), "run", "nan", where)
    return None


def _floats(values: Iterable[Any]) -> list[torch.Tensor]:
    tensors = (value.detach() for value in values if isinstance(value, torch.Tensor))
    return [
        t if t.element_size() > 1 else t.float()
        for t in tensors
        if t.is_floating_point() or t.is_complex()
    ]
