"""Measures how much rounding alone can change a result.

The graph is run in float64, then a few more times with each node's real rounding error scaled by
a random factor. Values that need no rounding stay exact, so errors in them are still reported.
"""

import contextlib
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import functorch
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Node
from graphmin_widget.case.moving import moved_to
from graphmin_widget.case.restoring import Restorer, widened
from graphmin_widget.case.specs import TensorSpec, is_accelerator
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import TensorValue, tensor_values
from graphmin_widget.runtime.interpreter import Interpreter
from graphmin_widget.runtime.observation import Observation, observe, on_host

_SAMPLES = 3
_NARROWING_METHODS = ("half", "bfloat16", "float")


def precise_runs(case: Case, times: int = 1) -> tuple[list[Observation], str]:
    """The float64 reference, then the perturbed runs. If there are none, the text says why."""
    device, why = case.settings.device, ""
    # MPS has no float64, and any device can be too small for it.
    for place in dict.fromkeys(["cpu"] if device.startswith("mps") else [device, "cpu"]):
        try:
            return _runs(moved_to(case, place), times), ""
        except Exception as error:
            why = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
            if not isinstance(error, torch.OutOfMemoryError):
                break
    return [], why


def _runs(case: Case, times: int) -> list[Observation]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(case.settings.backward))
        stack.enter_context(functorch.restoring_state())
        if case.settings.backward and is_accelerator(case.settings.device):
            stack.enter_context(torch.autograd.graph.save_on_cpu())
        return [_run(case, seed, times) for seed in (None, *range(_SAMPLES))]


class _Widening(Interpreter):
    """Widens a weight for one call at a time, as all of them at once may not fit in memory."""

    def _load(self, leaf: Any) -> Any:
        value = super()._load(leaf)
        return value.to(widened(value.dtype)) if isinstance(value, torch.Tensor) else value


def _widened_up_front(case: Case) -> set[TensorValue]:
    """The inputs to convert to float64 up front: views, mutated ones, and those in containers."""
    alone, written = (
        {value for value in case.values if isinstance(value, TensorValue)},
        case.written,
    )
    return {
        value
        for value in tensor_values(case.values)
        if value not in alone or value.owner in written or not value.fills_storage
    }


def _run(case: Case, seed: int | None, times: int) -> Observation:
    restorer = Restorer(case.values, case.written, widen=_widened_up_front(case))
    interpreter = _Widening(case, restorer)
    generator = torch.Generator().manual_seed(seed or 0)
    for node in (node for _ in range(times) for node in interpreter.nodes()):
        value = interpreter.run(_in_float64(node))
        spec = node.facts.spec
        is_new = node.is_call and node.facts.aliases == {node.name} and not node.facts.writes
        if is_new and isinstance(spec, TensorSpec) and spec.dtype.is_floating_point:
            value = value.double()
            if seed is not None:
                error = (value.to(spec.dtype).double() - value).detach().nan_to_num(0, 0, 0)
                with functorch.suspended():
                    factor = torch.rand(value.shape, generator=generator, device="cpu") * 4 - 2
                value = value + error * factor.to(value.device)
            interpreter.values[node.name] = value
    seen = observe(case, interpreter.load(case.graph.returns), restorer)
    only_read = [n.name for n in case.graph.nodes if case.written.isdisjoint(n.facts.aliases)]
    for name in only_read:
        seen.pop(("input", name), None)
    return on_host(case, seen)


def _in_float64(node: Node) -> Node:
    if node.op == "call_method" and node.target in _NARROWING_METHODS:
        return replace(node, target="double")
    args, kwargs = map_leaves(_wide_dtype, (node.args, node.kwargs))
    return replace(node, args=args, kwargs=kwargs)


def _wide_dtype(leaf: Any) -> Any:
    return widened(leaf) if isinstance(leaf, torch.dtype) else leaf
