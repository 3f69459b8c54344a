"""Reads an exception for the nodes that it points at."""

import re
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch import fx

from graphmin_widget.case.graph import Graph
from graphmin_widget.runtime.program import Program

_PLAIN_WORDS = {"to", "size", "type", "all", "any", "where", "index", "float", "dim"}
_KERNEL = re.compile(r"\b(?:cpp|triton\w*?)_fused(_\w+)")
_MOST_NAMESAKES = 4


def pointed_at(program: Program, frames: list[FrameType], headline: str, text: str) -> list[str]:
    """Likeliest first: by the nodes that torch was working on, and by the operators it names."""
    graph = program.case.graph
    origins = "\n".join(node.stack_trace or "" for node in _fx_nodes(frames))
    traced = [node.name for node in program.nodes_in(f"{origins}\n{text}")]
    named = _calls_by_family(graph, set(re.findall(r"\w+", headline)) - _PLAIN_WORDS)
    both = [name for name in traced if any(name in calls for calls in named)]
    if both:
        return both
    if kernel := _kernel_name(frames, text):
        named = _calls_by_family(
            graph, {n.family for n in graph.nodes if f"_{n.family}_" in kernel}
        )
    rare = (
        name for calls in sorted(named, key=len) if len(calls) <= _MOST_NAMESAKES for name in calls
    )
    return list(dict.fromkeys([*rare, *traced]))


def locals_of(frame: FrameType, kind: Any) -> list[Any]:
    return [value for value in frame.f_locals.values() if issubclass(type(value), kind)]


def _calls_by_family(graph: Graph, families: set[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for node in map(graph.__getitem__, graph.calls):
        if node.family in families:
            groups[node.family].append(node.name)
    return list(groups.values())


def _kernel_name(frames: list[FrameType], text: str) -> str:
    """Inductor names a kernel after the operators in it."""
    waiting = (frame for frame in frames if frame.f_code.co_name == "_wait_futures")
    found = _KERNEL.search(" ".join([*(name for f in waiting for name in locals_of(f, str)), text]))
    return found[1] if found else ""


def _fx_nodes(frames: list[FrameType]) -> Iterator[fx.Node]:
    """Innermost first."""
    for frame in reversed(frames):
        module = frame.f_globals.get("__name__", "")
        is_per_node = module.startswith("torch._inductor") or frame.f_code.co_name == "run_node"
        if is_per_node or frame is frames[-1]:
            yield from locals_of(frame, fx.Node)
        if module.startswith("torch._inductor"):
            for held in locals_of(frame, object):
                if type(held).__name__.endswith("SchedulerNode"):
                    for part in held.get_nodes():
                        yield from getattr(part.node, "origins", ())
