"""Replaces recorded inputs with seeded random, contiguous, float32 ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.values import (
    COMMON_DTYPES,
    INDEX_DTYPES,
    MOST_IN_A_LITERAL,
    Fill,
    TensorValue,
)
from graphmin_widget.strategies.inputs import contents, holding, tensor_inputs, with_values
from graphmin_widget.strategies.strategy import Proposal, Strategy, all_then_windows, naming
from graphmin_widget.system.blobs import Blob


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    inputs = tensor_inputs(case)
    for simplify, sentence in _SIMPLIFICATIONS:
        simpler = {name: simplify(name, value) for name, value in inputs.items()}
        changed = [name for name, value in simpler.items() if value and value != inputs[name]]
        for names in all_then_windows(changed, 1):
            edit = with_values(case, {name: simpler[name] or inputs[name] for name in names})
            yield Proposal(edit, sentence.format(naming(case.graph, names, "inputs")))


def _filled(value: TensorValue, fill: Fill) -> TensorValue | None:

    return (
        replace(value, content=fill)
        if isinstance(value.content, Blob) and value.fills_storage
        else None
    )


def _random(name: str, value: TensorValue) -> TensorValue | None:
    return _filled(value, "randn") if value.spec.dtype in _DRAWABLE else None


def _constant(name: str, value: TensorValue) -> TensorValue | None:
    # Even a few integers can be private, such as the tokens of a text.
    if value.spec.numel <= MOST_IN_A_LITERAL and value.spec.dtype not in INDEX_DTYPES:
        return None
    return _filled(value, "ones" if value.spec.dtype.is_floating_point else "zeros")


def _plain(name: str, value: TensorValue) -> TensorValue:
    return replace(value, role="plain", spec=replace(value.spec, requires_grad=False))


def _not_a_weight(name: str, value: TensorValue) -> TensorValue | None:
    return replace(value, role="plain") if value.spec.requires_grad else None


def _contiguous(name: str, value: TensorValue) -> TensorValue | None:
    return (
        None if value.fills_storage and not value.flags else holding(value, name, contents(value))
    )


def _common_dtype(name: str, value: TensorValue) -> TensorValue | None:
    dtype = value.spec.dtype
    if dtype in COMMON_DTYPES or dtype.is_complex:
        return None
    common = torch.float32 if dtype.is_floating_point else torch.int64
    return holding(value, name, contents(value).to(common))


_DRAWABLE = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64)
_SIMPLIFICATIONS: tuple[tuple[Callable[[str, TensorValue], TensorValue | None], str], ...] = (
    (_contiguous, "Make {} contiguous."),
    (_plain, "Make {} plain, with no gradient."),
    (_not_a_weight, "Make {} plain."),
    (_common_dtype, "Give {} the usual dtype."),
    (_random, "Fill {} with seeded random numbers."),
    (_constant, "Fill {} with a constant."),
)


STRATEGY = Strategy(
    "simplify_values",
    "Simplify values",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs these exact inputs",
    pseudocode=(
        "for each way to simplify, on all inputs then each:\n"
        "    candidate = the case with the simpler inputs"
    ),
)
