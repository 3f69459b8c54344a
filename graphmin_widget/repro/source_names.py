"""Renames what a Python program defines, except names that a library may look for too."""

import ast
import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from graphmin_widget.case import private_values, statements, syntax_names
from graphmin_widget.case.graph import Graph, fresh_name

_TYPES = (torch.Tensor, torch.autograd.Function, torch.optim.Optimizer, dict, list, set, str)
_MEMBERS = frozenset(name for each in (*_TYPES, torch.nn.Module()) for name in dir(each))
_RESERVED = frozenset({*dir(builtins), "self", "cls", "ctx", "_"})
_FIELDS = ("id", "attr", "arg", "name", "value")


def plain_names(graphs: Iterable[Graph]) -> dict[str, str]:
    """A name is replaced everywhere or nowhere, so one table serves code and messages alike."""
    trees = [statements.tree_of(graph) for graph in graphs]
    parts = list(syntax_names.walk(trees))
    defined: dict[str, str] = {}
    members = set[str]()
    for part in parts:
        if isinstance(part, ast.ClassDef):
            members.update(syntax_names.bound(part.body))
        if isinstance(part, statements.DEFINITIONS):
            defined.setdefault(part.name, "Class" if isinstance(part, ast.ClassDef) else "function")
        elif isinstance(part, ast.arg):
            defined.setdefault(part.arg, "v")
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            defined.setdefault(part.id, "v")
        elif name := _member_set_by(part):
            defined.setdefault(name, "member")
            members.add(name)
    imported = set(syntax_names.bound(p for p in parts if isinstance(p, ast.alias)))
    own = members - _MEMBERS
    kept = {*_RESERVED, *(members & _MEMBERS)}
    kept.update(name for part in parts for name in _foreign(part, imported, own))
    taken = {name for part in parts for name in _names_in(part).values()} | {*defined.values()}
    return {
        name: fresh_name(kind, taken)
        for name, kind in defined.items()
        if name not in kept and not name.endswith("__")
    }


def renamed(graph: Graph, names: Mapping[str, str], hide: Callable[[str], str]) -> Graph:
    """A string that spells a name follows it, for `getattr`. `hide` gets the other strings."""
    tree = statements.tree_of(graph)
    for part in ast.walk(tree):
        for field, name in _names_in(part).items():
            setattr(part, field, names.get(name) or hide(name))
        if isinstance(part, ast.Global | ast.Nonlocal):
            part.names = [names.get(name, name) for name in part.names]
    return private_values.restated(graph, tree)


def renamed_in(text: str, names: Mapping[str, str]) -> str:
    """Also drops the last word of a statement that a sentence has cut short."""
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), re.sub(r"\w+…”", "…”", text))


def _names_in(part: ast.AST) -> dict[str, str]:
    return {key: name for key in _FIELDS if isinstance(name := getattr(part, key, None), str)}


def _member_set_by(part: Any) -> str:
    match part:
        case ast.Attribute(attr=name, ctx=ast.Store()):
            return name
        case ast.Call(ast.Attribute(attr=how), [ast.Constant(str(name)), _, *_]):
            return name if how in ("register_buffer", "register_parameter", "add_module") else ""
    return ""


def _foreign(part: Any, imported: set[str], own: set[str]) -> Iterator[str]:
    """The names in this piece of syntax that belong to a library."""

    def is_imported(inner: Any) -> bool:
        while isinstance(inner, ast.Attribute):
            inner = inner.value
        return getattr(inner, "id", "") in imported

    given: list[Any] = []
    match part:
        case ast.alias(name, alias):
            yield from (*name.split("."), alias or name)
        case ast.Attribute(attr=name) if is_imported(part) or name not in own:
            yield name
        case ast.Subscript(value, index) if is_imported(value):
            given = [index]
        case ast.Call(function, args, keywords):
            is_method = isinstance(function, ast.Attribute) and function.attr not in own
            is_builtin = getattr(function, "id", "") in _RESERVED - {"dict", "self", "cls"}
            if is_imported(function) or is_method or is_builtin:
                yield from (each.arg for each in keywords if each.arg)
                given = [*(args if is_imported(function) else ()), *(k.value for k in keywords)]
    yield from (p.value for p in given if isinstance(p, ast.Constant) and isinstance(p.value, str))
