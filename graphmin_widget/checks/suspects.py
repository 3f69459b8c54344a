"""Finds the nodes that an exception points at."""

import re
from collections import defaultdict
from types import FrameType

from graphmin_widget._torch import tracebacks
from graphmin_widget.case.graph import Graph
from graphmin_widget.runtime.program import Program

_PLAIN_WORDS = {"to", "size", "type", "all", "any", "where", "index", "float", "dim"}
_KERNEL = re.compile(r"\b(?:cpp|triton\w*?)_fused(_\w+)")
_MOST_CALLS_OF_AN_OPERATOR = 4


def pointed_at(program: Program, frames: list[FrameType], headline: str, text: str) -> list[str]:
    """The nodes that torch was working on or that the message names, likeliest first."""
    graph = program.case.graph
    origins = "\n".join(node.stack_trace or "" for node in tracebacks.nodes_involved(frames))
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
        name
        for calls in sorted(named, key=len)
        if len(calls) <= _MOST_CALLS_OF_AN_OPERATOR
        for name in calls
    )
    return list(dict.fromkeys([*rare, *traced]))


def _calls_by_family(graph: Graph, families: set[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for node in map(graph.__getitem__, graph.calls):
        if node.family in families:
            groups[node.family].append(node.name)
    return list(groups.values())


def _kernel_name(frames: list[FrameType], text: str) -> str:
    """Inductor names a kernel after the operators in it."""
    found = _KERNEL.search(" ".join([*tracebacks.kernels_being_built(frames), text]))
    return found[1] if found else ""
