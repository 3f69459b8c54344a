"""Converts grad, autocast and inference blocks between fx nodes, context managers and source."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget._torch.mode_calls import (
    ENTER_AND_EXIT,
    SET_GRAD_ENABLED,
    SET_GRAD_ENABLED_PATH,
)
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Mode


def fold_modes(graph: Graph, grad: bool) -> Graph:
    """Replaces mode-switching calls with `Node.modes`. `grad` is the grad mode at the start."""
    enters = {Function.of(enter).path: kind for kind, (enter, _) in ENTER_AND_EXIT.items()}
    exits = {Function.of(leave).path for _, leave in ENTER_AND_EXIT.values()}
    nodes, blocks, grad_now = [], dict[str, Mode](), grad
    grad_outside: dict[str, bool] = {}
    for node in graph.nodes:
        if node.path == SET_GRAD_ENABLED_PATH:
            grad_now = node.args[0]
        elif node.path in enters:
            blocks[node.name] = Mode(enters[node.path], node.args)
            if enters[node.path] == "inference":
                grad_outside[node.name], grad_now = grad_now, not node.args[0]
        elif node.path in exits:
            blocks.pop(node.operands[0], None)
            grad_now = grad_outside.pop(node.operands[0], grad_now)
        elif node.subgraph:
            nodes.append(replace(node, attribute=fold_modes(node.subgraph, grad_now)))
        else:
            modes = _with_grad(blocks.values(), grad, grad_now)
            nodes.append(replace(node, modes=modes) if node.is_call and modes else node)
    return Graph(tuple(nodes), graph.returns)


def in_force() -> tuple[Mode, ...]:
    """The current modes of this thread, each as the block that would set it."""
    cache = torch.is_autocast_cache_enabled()
    autocasts = (
        Mode("autocast", (device, torch.get_autocast_dtype(device), True, cache))
        if torch.is_autocast_enabled(device)
        else Mode("autocast", (device, None, False))
        for device in ("cpu", "cuda", "mps", "xpu")
    )
    inference = Mode("inference", (torch.is_inference_mode_enabled(),))
    return (*autocasts, inference, Mode("grad", (torch.is_grad_enabled(),)))


def entered_since(before: tuple[Mode, ...]) -> tuple[Mode, ...]:
    """The blocks that were entered since `in_force()` returned `before`."""
    *blocks, grad = in_force()
    return _with_grad([b for b in blocks if b not in before], before[-1].args[0], grad.args[0])


def _with_grad(blocks: Collection[Mode], outside: bool, wanted: bool) -> tuple[Mode, ...]:
    """Adds a grad block if one is needed. An inference block sets grad mode too."""
    given = [outside, *(not block.args[0] for block in blocks if block.kind == "inference")][-1]
    return (*blocks,) if given == wanted else (*blocks, Mode("grad", (wanted,)))


def enter_in_fx(graph: torch.fx.Graph, mode: Mode) -> tuple[Any, tuple[Any, ...]]:
    """Adds the nodes that enter `mode`; returns the function and arguments that leave it."""
    if mode.kind == "grad":
        before = graph.call_function(torch.is_grad_enabled)
        graph.call_function(SET_GRAD_ENABLED, mode.args)
        return SET_GRAD_ENABLED, (before,)
    enter, leave = ENTER_AND_EXIT[mode.kind]
    return leave, (graph.call_function(enter, mode.args),)


def as_call(mode: Mode) -> tuple[Function, tuple[Any, ...], dict[str, Any]]:
    """The context manager, as a person would call it."""
    if mode.kind == "grad":
        return Function("torch.enable_grad" if mode.args[0] else "torch.no_grad"), (), {}
    if mode.kind == "inference":
        return Function("torch.inference_mode"), () if mode.args[0] else (False,), {}
    device, *rest = mode.args
    given = zip(("dtype", "enabled", "cache_enabled"), rest, strict=False)
    keywords = {key: value for key, value in given if value not in (None, True)}
    return Function("torch.autocast"), (device,), keywords


@contextlib.contextmanager
def entered(modes: tuple[Mode, ...]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for function, args, kwargs in map(as_call, modes):
            stack.enter_context(function.resolve()(*args, **kwargs))
        yield
