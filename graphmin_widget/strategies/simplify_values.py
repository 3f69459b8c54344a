"""Replaces recorded inputs with seeded random, contiguous, float32 ones, and rounds constants."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from graphmin_widget.case import neutral_inputs
from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import COMMON_DTYPES, MOST_IN_A_LITERAL, TensorValue, tensor_values
from graphmin_widget.strategies.inputs import contents, holding, tensor_inputs, with_values
from graphmin_widget.strategies.strategy import Proposal, Strategy, all_then_windows, naming


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    inputs = tensor_inputs(case)
    for simplify, sentence in _SIMPLIFICATIONS:
        simpler = {name: simplify(name, value) for name, value in inputs.items()}
        changed = [name for name, value in simpler.items() if value and value != inputs[name]]
        for names in all_then_windows(changed, 1):
            edit = with_values(case, {name: simpler[name] or inputs[name] for name in names})
            said = sentence.format(naming(case.graph, names, "inputs"))
            yield Proposal(
                edit, said, is_long_shot=len(names) < len(changed) or simplify is not plain
            )
    yield from _stand_ins(case)


def _stand_ins(case: Case) -> Iterator[Proposal]:
    """Even a few numbers can be private, such as the tokens of a text."""
    held = {node.name: case.inputs.get(node.name, node.attribute) for node in case.graph.nodes}
    tensors = {v.storage_key: (name, v) for name in held for v in tensor_values(held[name])}
    # A sentence must not quote a number, and must differ for each.
    places: dict[neutral_inputs.Private, str] = {
        number: f"number {index} in {node.name}"
        for node in reversed(case.graph.walk())
        for index, number in enumerate(node.numbers or leaves(held.get(node.name), int | float), 1)
    }
    for chosen in all_then_windows(neutral_inputs.to_try(case), 1):
        filled = dict(tensors[key] for key in chosen if isinstance(key, tuple) and key in tensors)
        names = naming(case.graph, list(filled), "inputs")
        numbers = [places[each] for each in chosen if each in places]
        rounding = numbers[0] if len(numbers) == 1 else f"{len(numbers)} numbers"
        parts = [f"fill {names} with stand-in values"] * bool(names) + [f"round {rounding}"] * bool(
            numbers
        )
        sentence = ", and ".join(parts)
        sentence = f"{sentence[:1].upper()}{sentence[1:]}."
        yield Proposal(Edit.changing(case, neutral_inputs.with_stand_ins(case, chosen)), sentence)
        # Ones are worth a query only if they spare the script a file of inputs.
        if any(_is_large_and_inexact(value) for value in filled.values()):
            edit = Edit.changing(case, neutral_inputs.with_stand_ins(case, chosen, "ones"))
            yield Proposal(edit, f"Fill {names} with ones.", is_long_shot=True)


def _is_large_and_inexact(value: TensorValue) -> bool:
    return value.spec.numel > MOST_IN_A_LITERAL and value.spec.dtype.is_floating_point


def plain(name: str, value: TensorValue) -> TensorValue:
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


_SIMPLIFICATIONS: tuple[tuple[Callable[[str, TensorValue], TensorValue | None], str], ...] = (
    (_contiguous, "Make {} contiguous."),
    (plain, "Make {} plain, with no gradient."),
    (_not_a_weight, "Make {} plain."),
    (_common_dtype, "Give {} the usual dtype."),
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
