"""Finds the imports, definitions, members and variables that nothing in a program reads."""

import ast
from collections import Counter
from typing import Any

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.graph import Ran

_FILLS_IN = ("__init__", "register_buffer", "update", "extend")


def statements_in(tree: ast.Module) -> list[Any]:
    parts = [part for _, _, part in statements.flattened(tree) if part]
    members = {m for p in parts if isinstance(p, ast.ClassDef) for m in p.body}
    reads, attributes = Counter(syntax_names.read([tree])), syntax_names.attributes_read([tree])
    reads.update(name for p in parts if isinstance(p, ast.Global) for name in p.names)
    found = []
    for part in parts:
        ran = _ran(part)
        if part in members and isinstance(part, statements.DEFINITIONS):
            has_run = any(_ran(inner).times for inner in part.body)
            is_unused = not (has_run or part.name in attributes or is_special(part))
        elif isinstance(part, (*statements.DEFINITIONS, *statements.IMPORTS)):
            inside = Counter(syntax_names.read([part]))
            names = syntax_names.bound([part])
            is_unused = all(reads[name] == inside[name] and name != "*" for name in names)
        elif isinstance(part, ast.Assign) and not (
            ran.compiled_calls or ran.is_compiled or part in members
        ):
            # Inside a compiled call, even a statement whose result is unused can be the bug.
            is_unused = all(_is_unread(target, reads, attributes, ran) for target in part.targets)
        else:
            is_unused = False
        found += [part] if is_unused else []
    return found + _built_for_nothing(parts, reads)


def is_special(part: Any) -> bool:
    """Dynamo may call a method such as `__iter__` where Python does not."""
    return (
        isinstance(part, ast.FunctionDef) and part.name.endswith("__") and part.name != "__init__"
    )


def _ran(part: Any) -> Ran:
    return (part.node.facts.ran if hasattr(part, "node") else None) or Ran()


def _is_unread(target: ast.expr, reads: Counter[str], attributes: set[str], ran: Ran) -> bool:
    if isinstance(target, ast.Tuple | ast.List):
        return all(_is_unread(each, reads, attributes, ran) for each in target.elts)
    if isinstance(target, ast.Attribute):
        return ran.is_unread and target.attr not in attributes
    return isinstance(target, ast.Name) and not reads[target.id]


def _built_for_nothing(parts: list[Any], reads: Counter[str]) -> list[Any]:
    """An object that was rebuilt member by member is read by those very statements."""
    building: dict[str, list[Any]] = {}
    for part in parts:
        match part:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr="__new__"))):
                building[name] = [part]
            case ast.Assign([ast.Attribute(ast.Name(name))]) if name in building:
                building[name].append(part)
            case ast.Expr(ast.Call(ast.Attribute(holder, method), args)) if method in _FILLS_IN:
                names = (getattr(each, "id", "") for each in (holder, *args[:1]))
                building.get(next((name for name in names if name in building), ""), []).append(
                    part
                )
    return [
        part
        for name, group in building.items()
        if syntax_names.read(group).count(name) == reads[name]
        for part in group
    ]
