"""Collects the results of a run: its outputs, its inputs after the call, and its gradients."""

from contextlib import nullcontext
from typing import Any, Literal

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Ref
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.specs import is_accelerator
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import tensor_values
from graphmin_widget.runtime import global_state

Place = Literal["output", "input", "gradient"]
Observation = dict[tuple[Place, str], list[Any]]  # by node name; a node can hold several tensors


def observe(case: Case, returned: Any, restorer: Restorer) -> Observation:
    """Runs backward first, if the case asks for it."""
    if case.settings.backward:
        for value in (v for v in tensor_values(case.inputs) if v.is_changed_later):
            restorer.tensors[value].detach().mul_(1)
        run_backward(returned, case.settings.backward_state)
    seen: Observation = {
        ("output", n): leaves(v) for n, v in _by_name(case.graph.returns, returned)
    }
    for node in case.graph.nodes:
        values = tensor_values(case.inputs.get(node.name, node.attribute))
        if values:
            seen["input", node.name] = [restorer.tensors[value] for value in values]
        grads = [restorer.grad_leaves[v] for v in values if v in restorer.grad_leaves]
        if grads and case.settings.backward:
            seen["gradient", node.name] = [
                torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in grads
            ]
    return seen


def on_host(case: Case, seen: Observation) -> Observation:
    """Frees the device, so that it holds the tensors of only one run at a time."""
    if not is_accelerator(case.settings.device):
        return seen
    return map_leaves(lambda v: v.detach().cpu() if isinstance(v, torch.Tensor) else v, seen)


def run_backward(returned: Any, autocast: dict[str, Any] | None = None) -> None:
    """Runs backward with gradients that vary by element. Constant ones cancel out in a softmax."""
    outputs = [output for output in leaves(returned, torch.Tensor) if output.requires_grad]
    seeds = [torch.arange(o.numel()).cos().view(o.shape).to(o) for o in outputs]
    modes = nullcontext() if autocast is None else global_state.in_modes(autocast, "autocast")
    with modes:
        torch.autograd.backward(outputs, seeds)


def _by_name(returns: Any, returned: Any) -> list[tuple[str, Any]]:
    if isinstance(returns, Ref):
        return [(returns.name, returned)]
    if isinstance(returns, dict):
        returns, returned = list(returns.values()), list(returned.values())
    if not isinstance(returns, list | tuple):
        return []
    return [pair for part in zip(returns, returned, strict=True) for pair in _by_name(*part)]
