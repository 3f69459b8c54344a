"""Jobs that compile the user's model as a whole, and compare it with eager mode."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget._torch import compiled, config
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.case.restoring import SEED
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.comparison import of_values
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state, object_state
from graphmin_widget.runtime.observation import run_backward
from graphmin_widget.targets import target_of

_TRACED_ONLY = {"backend": "eager", "options": None, "mode": None}
_NOT_COMPILED = {"disable": True}


@dataclass(frozen=True)
class Differs:
    """The compiled model's result is not eager mode's."""

    message: str
    arguments: Any = None  # recorded, if they are not those of the call


@dataclass(frozen=True)
class Agrees:
    """The results were compared, and are the same."""

    sizes: tuple[str, ...] = ()  # the other sizes that were tried


def compare_traced(source: Call | PackedCall, check: Check, emit: Emit) -> None:
    """Compares Dynamo alone with eager mode, for a model whose graphs are known to be right."""
    if (expected := _reference(source)) is not None:
        how = difference(_outputs(source, _TRACED_ONLY), expected, check, is_rounded=True)
        emit(Differs(f'mismatch, even with backend="eager": {how}') if how else Agrees())


def find_difference(source: Call | PackedCall, check: Check, emit: Emit) -> None:
    """Emits `Differs` if the whole model gives a wrong result that no single graph shows."""
    expected = _reference(source) if "mismatch" in check.kinds else None
    # Tracing alone runs the same kernels as eager mode, so it must give the same numbers.
    how = "" if expected is None else difference(_outputs(source, _TRACED_ONLY), expected, check)
    if how:
        emit(Differs(f'mismatch, even with backend="eager": {how}'))
        return
    actual = _outputs(source, {})
    has_tolerances = check.rtol is not None or check.atol is not None
    if expected and has_tolerances and (how := difference(actual, expected, check)):
        emit(Differs(f"mismatch: {how}"))


def compare(source: Call | PackedCall, check: Check, emit: Emit) -> None:
    """Emits `Differs` if the compiled model's result is far from eager mode's."""
    expected, actual = _reference(source), _outputs(source, {})
    if expected is not None and (how := difference(actual, expected, check, is_rounded=True)):
        emit(Differs(how))


def _reference(source: Call | PackedCall) -> list[Any] | None:
    """The eager outputs, or None if two eager runs differ because of state or randomness."""
    first, second = _outputs(source, _NOT_COMPILED), _outputs(source, _NOT_COMPILED)
    return None if difference(second, first, Check()) else first


def _outputs(source: Call | PackedCall, overrides: dict[str, Any]) -> list[Any]:
    with (
        opened(source) as (call, _),
        config.patched(config.ALWAYS_COMPILE),
        contextlib.ExitStack() as stack,
    ):
        model = call.model
        if overrides is _NOT_COMPILED:
            stack.enter_context(compiled.redirected(lambda _: None))
        elif call.in_parts:
            stack.enter_context(compiled.redirected(lambda own: own | overrides))
        else:
            model = compiled.compile_apart(model, **call.settings.compile_keywords | overrides)
        global_state.seed(SEED, call.settings.device)
        seen: list[Any] = []
        for args, kwargs in call.sequence * target_of(call.settings).calls:
            returned = tree_leaves(model(*args, **kwargs))
            if call.settings.backward:
                run_backward(returned)
            # Copied here, since an output can be a view of what is put back afterwards.
            seen += [v.detach().to("cpu", copy=True) if _has_data(v) else v for v in returned]
            if overrides:  # only tracing is exact enough to compare what the call changed
                seen.append(_Changed(object_state.snapshot((args, kwargs, call.model))))
        return seen


class _Changed(dict[object_state.Place, Any]):
    """The state of a call's arguments and of its module, after the call."""


def _has_data(value: Any) -> bool:
    return torch.is_tensor(value) and not value.is_meta


def difference(
    actual: list[Any], expected: list[Any], check: Check, is_rounded: bool = False
) -> str:
    states = [[v for v in each if isinstance(v, _Changed)] for each in (actual, expected)]
    actual, expected = (
        [v for v in each if not isinstance(v, _Changed)] for each in (actual, expected)
    )
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        if found := of_values(*pair, check, is_rounded):
            return f"output {index}: {found.details}"
    for got, want in zip(*states, strict=False):
        for place, value in want.items():
            if found := of_values(got.get(place), value, check, is_rounded):
                where = object_state.expression(place, "(args, kwargs, model)")
                return f"{where} after the call: {found.details}"
    return ""
