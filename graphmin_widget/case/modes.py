"""Grad, autocast and inference blocks: as nodes in fx, as context managers, and as source."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.autograd.grad_mode import _enter_inference_mode, _exit_inference_mode

from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Mode

_ENTER_AND_EXIT: dict[Any, tuple[Any, Any]] = {
    "autocast": (_enter_autocast, _exit_autocast),
    "inference": (_enter_inference_mode, _exit_inference_mode),
}


def fold_modes(graph: Graph, grad: bool) -> Graph:
    """Moves the calls that switch modes onto the nodes between them. `grad` holds at the start."""
    enters = {Function.of(enter).path: kind for kind, (enter, _) in _ENTER_AND_EXIT.items()}
    exits = {Function.of(leave).path for _, leave in _ENTER_AND_EXIT.values()}
    nodes, blocks, grad_now = [], dict[str, Mode](), grad
    for node in graph.nodes:
        if node.path == "torch._C._set_grad_enabled":
            grad_now = node.args[0]
        elif node.path in enters:
            blocks[node.name] = Mode(enters[node.path], node.args)
        elif node.path in exits:
            blocks.pop(node.operands[0], None)
        elif node.subgraph:
            nodes.append(replace(node, attribute=fold_modes(node.subgraph, grad_now)))
        else:
            modes = (*blocks.values(), *[Mode("grad", (grad_now,))] * (grad_now != grad))
            nodes.append(replace(node, modes=modes) if node.is_call and modes else node)
    return Graph(tuple(nodes), graph.returns)


def enter_in_fx(graph: torch.fx.Graph, mode: Mode) -> tuple[Any, tuple[Any, ...]]:
    """Adds the nodes that enter `mode`; returns the function and arguments that leave it."""
    if mode.kind == "grad":
        before = graph.call_function(torch.is_grad_enabled)
        graph.call_function(torch._C._set_grad_enabled, mode.args)
        return torch._C._set_grad_enabled, (before,)
    enter, leave = _ENTER_AND_EXIT[mode.kind]
    return leave, (graph.call_function(enter, mode.args),)


def as_call(mode: Mode) -> tuple[Function, tuple[Any, ...], dict[str, Any]]:
    """The context manager, as a person would call it."""
    if mode.kind == "grad":
        return Function("torch.enable_grad" if mode.args[0] else "torch.no_grad"), (), {}
    if mode.kind == "inference":
        return Function("torch.inference_mode"), () if mode.args[0] else (False,), {}
    device, *rest = mode.args
    given = zip(("dtype", "enabled"), rest, strict=False)
    keywords = {key: value for key, value in given if value not in (None, True)}
    return Function("torch.autocast"), (device,), keywords


@contextlib.contextmanager
def entered(modes: tuple[Mode, ...]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for function, args, kwargs in map(as_call, modes):
            stack.enter_context(function.resolve()(*args, **kwargs))
        yield
