"""Gives a case's nodes other names, for scripts. Within a run, a node keeps its name."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph, Node, Ref, substitute

_OPERATOR_HOMES = (torch, torch.Tensor, torch.nn.functional, operator, torch.ops.aten)
# Names that the printer and Dynamo make from a node's name.
_DERIVED = r"(?<![\w.])([lL]_)?({})(_leaf|_fn|_module|_)?(?!\w|=[^=])"


def stem(name: str) -> str:
    return re.sub(r"(_default)?(_\d+)*$", "", name)


def is_named_like_an_operator(name: str) -> bool:
    word = stem(name)
    return any(callable(getattr(home, word, None)) for home in _OPERATOR_HOMES) and word != "input"


def renamed(case: Case, names: Mapping[str, str]) -> Case:
    """`names` also applies to the paths of attributes, and to the keys of a returned dict."""
    inputs = {names.get(name, name): value for name, value in case.inputs.items()}
    return Case(_renamed_graph(case.graph, names), inputs, case.settings, case.revision)


def renamed_in(text: str, names: Mapping[str, str]) -> str:
    """Leaves attributes and keywords alone, since those can have the same names."""
    if not names:
        return text
    return re.sub(
        _DERIVED.format(r"[^\W\d]\w*?"),
        lambda found: _renamed_word(found, names),
        text,
    )


def _renamed_word(found: re.Match[str], names: Mapping[str, str]) -> str:
    prefix, name, suffix = (part or "" for part in found.groups())
    for start, middle, end in [
        ("", found[0], ""),
        (prefix, name, suffix),
        ("", prefix + name, suffix),
    ]:
        if middle in names:
            return f"{start}{names[middle]}{end}"
    return found[0]


def _renamed_graph(graph: Graph, names: Mapping[str, str]) -> Graph:
    refs = {node.name: Ref(names[node.name]) for node in graph.nodes if node.name in names}

    def node_of(node: Node) -> Node:
        is_path = node.op in ("get_attr", "call_module")
        return replace(
            node.rewired(refs),
            name=names.get(node.name, node.name),
            target=names.get(node.target, node.target) if is_path else node.target,
            attribute=_renamed_graph(node.subgraph, names) if node.subgraph else node.attribute,
        )

    return Graph(
        tuple(map(node_of, graph.nodes)), _with_keys(substitute(graph.returns, refs), names)
    )


def _with_keys(returns: Any, names: Mapping[str, str]) -> Any:
    if isinstance(returns, dict):
        return {names.get(key, key): _with_keys(item, names) for key, item in returns.items()}
    if type(returns) in (tuple, list):
        return type(returns)(_with_keys(item, names) for item in returns)
    return returns
