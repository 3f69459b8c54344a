"""What some statements of a program need in order to run."""

import ast
from collections.abc import Collection
from typing import Any

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.draft import ran
from graphmin_widget.case.graph import Graph


def to_run(graph: Graph, names: Collection[str]) -> set[str]:
    """The statements, those that lead to them, and those that bind what any of these reads."""
    parts = [p for _, _, p in statements.flattened(statements.tree_of(graph)) if hasattr(p, "node")]
    chosen, kept = _with_headers(graph, names), set[str]()
    wanted = set(chosen)
    if any(type(p) in statements.DEFINITIONS and p.node.name in chosen for p in parts):
        wanted |= {p.node.name for p in parts if ran(p).compiled_calls or ran(p).uses_backend}
    while wanted - kept:
        kept = _with_headers(graph, wanted)
        own = [each for p in parts if p.node.name in kept for each in syntax_names.own_parts(p)]
        read = {*syntax_names.read(own), *syntax_names.attributes_read(own), "forward", "__init__"}
        wanted = kept | {
            p.node.name for p in parts if read & _bound_by(p) and _is_reached(p, parts, kept)
        }
        for part in (p for p in parts if p.node.name in wanted and isinstance(p, ast.FunctionDef)):
            inner = [p for p in syntax_names.in_scope(part.body) if hasattr(p, "node")]
            is_chosen = vars(part)["node"].name in chosen
            wanted |= {p.node.name for p in inner if not is_chosen}
    return kept


def _with_headers(graph: Graph, names: Collection[str]) -> set[str]:
    found, depth = set(), 0
    for node in reversed(graph.nodes):
        if node.name in names or node.depth < depth:
            found.add(node.name)
            depth = node.depth
    return found


def _bound_by(part: Any) -> set[str]:
    own = syntax_names.own_parts(part)
    stored = (
        p
        for p in syntax_names.walk(own)
        if isinstance(p, ast.Attribute) and isinstance(p.ctx, ast.Store)
    )
    return {*syntax_names.bound(own), *(p.attr for p in stored), getattr(part, "name", None) or ""}


def _is_reached(part: Any, parts: list[Any], kept: set[str]) -> bool:
    """A statement inside a function or a class counts only once that is kept."""
    holders = (p for p in parts if type(p) in statements.DEFINITIONS and p is not part)
    return all(
        p.node.name in kept for p in holders if p.lineno <= part.lineno <= (p.end_lineno or 0)
    )
