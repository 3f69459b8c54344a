"""Compares what a caller can see of the outputs besides their values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from graphmin_widget._torch.tensors import storage_id
from graphmin_widget.case.graph import Node
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.checks.failure import Difference

# By an output's name and an aspect. For "aliasing", it names the first tensor in the same storage.
Properties = dict[tuple[str, str], Any]


def of(outputs: Mapping[str, Any], inputs: Mapping[str, Any]) -> Properties:
    found: Properties = {}
    owners = {storage_id(v): name for name, v in [*inputs.items()][::-1] if _has_memory(v)}
    for name, value in outputs.items():
        if isinstance(value, torch.Tensor):
            found[name, "requires_grad"] = value.requires_grad
            is_input = any(value is each for each in inputs.values())
            found[name, "grad_fn"] = value.grad_fn is not None or is_input
        if _has_memory(value):
            found[name, "aliasing"] = owners.setdefault(storage_id(value), name)
            found[name, "strides"] = value.is_contiguous()
    return found


def differences(
    expected: Properties, actual: Properties, node_named: Callable[[str], Node]
) -> Iterator[tuple[Difference, str]]:
    for (name, aspect), want in expected.items():
        got = actual.get((name, aspect), want)
        if got == want or (aspect in ("strides", "grad_fn") and not want):
            continue
        other, details = "", f"requires_grad is {got}, expected {want}"
        if aspect == "strides":
            if not _promises_strides(node_named(name)):
                continue
            details = "it is not contiguous, as it is in eager mode"
        elif aspect == "grad_fn":
            if expected[name, "requires_grad"] != (has := actual[name, "requires_grad"]) or not has:
                continue
            details = "it has no grad_fn, so no gradient passes back through it"
        elif aspect == "aliasing":
            other, does = (str(got), "shares") if want == name else (want, "does not share")
            details = f"it {does} memory with {other}, unlike in eager mode"
        yield Difference("output", name, aspect=aspect, other=other), details


def _promises_strides(node: Node) -> bool:
    """Any other call, such as `cat`, may lay its result out as it likes."""
    memory_format = str(node.kwargs.get("memory_format", "preserve"))
    return node.family in ("contiguous", "as_strided") or "preserve" not in memory_format


def _has_memory(value: Any) -> bool:
    return is_plain_tensor(value) and value.numel() > 0 and not value.is_meta
