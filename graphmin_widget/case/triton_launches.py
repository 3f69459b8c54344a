"""A launch of the user's Triton kernel, as a node that holds the kernel itself.

Dynamo's own node holds an index into a table, which means nothing in another process.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch import triton_kernels
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Node
from graphmin_widget.case.literals import is_plain_name


def portable(node: Node) -> Node:
    if node.path != triton_kernels.LAUNCH:
        return node
    kernel, grids, arguments = triton_kernels.launched(node.kwargs)
    name = triton_kernels.taken_apart(kernel)[0].__name__
    # Each autotuning config has a grid of its own.
    tuned = [config.kwargs for config in getattr(kernel, "configs", ())]
    args = Function(f"triton.{name}", kernel), grids, tuned if len(grids) > 1 else [], arguments
    return replace(node, target=Function.of(triton_kernel), args=args, kwargs={})


def triton_kernel(
    kernel: Any, grids: list[Any], tuned: list[dict[str, Any]], arguments: dict[str, Any]
) -> None:
    """Launches the kernel, and tells torch which tensors it changed."""
    tensors = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    before = [tensor.detach().clone() for tensor in tensors]

    def grid(meta: dict[str, Any]) -> Any:
        return grids[tuned.index({key: meta[key] for key in tuned[0]})]

    kernel[grid if tuned else grids[0]](**arguments)
    pairs = zip(tensors, before, strict=True)
    torch.autograd.graph.increment_version([now for now, old in pairs if not torch.equal(now, old)])


def statements(node: Node, name: str, show: Callable[[Any], str]) -> list[str]:
    kernel, grids, tuned, arguments = node.args
    grid = show(grids[0])
    if tuned:
        by_config = {tuple(map(c.get, tuned[0])): g for c, g in zip(tuned, grids, strict=True)}
        chosen = "".join(f"_meta[{show(key)}], " for key in tuned[0])
        grid = f"lambda _meta: {show(by_config)}[({chosen})]"
    keywords = ", ".join(f"{key}={show(v)}" for key, v in arguments.items() if is_plain_name(key))
    return [f"{show(kernel)}[{grid}]({keywords})"]


PATH = Function.of(triton_kernel).path
