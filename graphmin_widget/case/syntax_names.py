"""The names that a piece of Python reads and binds."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from graphmin_widget.case.statements import DEFINITIONS

_SCOPES = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def walk(parts: Iterable[ast.AST]) -> Iterator[Any]:
    return (inner for part in parts for inner in ast.walk(part))


def in_scope(parts: Iterable[ast.AST]) -> Iterator[Any]:
    """Like `walk`, but it does not enter functions, classes or comprehensions."""
    for part in parts:
        yield part
        if not isinstance(part, _SCOPES):
            yield from in_scope(ast.iter_child_nodes(part))


def read(parts: Iterable[ast.AST]) -> list[str]:
    """Each use of a name, except by a function of its own argument. `x += 1` reads `x`."""
    found = []
    for part in parts:
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Store):
            found.append(part.id)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
            found.append(part.target.id)
        if isinstance(part, ast.FunctionDef):
            own = {each.arg for each in ast.walk(part.args) if isinstance(each, ast.arg)}
            found += read([*part.decorator_list, part.args, *filter(None, [part.returns])])
            found += [name for name in read(part.body) if name not in own]
        else:
            found += read(ast.iter_child_nodes(part))
    return found


def bound(parts: Iterable[ast.AST]) -> list[str]:
    """The names that are bound in the statements' own scope."""
    found = []
    for part in in_scope(parts):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            found.append(part.id)
        elif isinstance(part, ast.alias):
            found.append(part.asname or part.name.partition(".")[0])
        elif isinstance(part, (*DEFINITIONS, ast.ExceptHandler)) and part.name:
            found.append(part.name)
    return found


def free(definition: ast.AST) -> list[str]:
    """The names that a function or class takes from outside."""
    parts = list(ast.walk(definition))
    outer = {name for p in parts if isinstance(p, ast.Global | ast.Nonlocal) for name in p.names}
    own = {p.arg for p in parts if isinstance(p, ast.arg)}
    own |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    own |= {p.asname or p.name.partition(".")[0] for p in parts if isinstance(p, ast.alias)}
    return list(dict.fromkeys([*sorted(outer), *(n for n in read([definition]) if n not in own)]))


def attributes_read(parts: Iterable[ast.AST]) -> set[str]:
    """Strings count too, since `getattr` may be given them."""
    found = set()
    for part in walk(parts):
        if isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Store):
            found.add(part.attr)
        elif isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Attribute):
            found.add(part.target.attr)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            found.add(part.value)
    return found


def own_parts(statement: ast.AST) -> list[Any]:
    """The syntax in a statement's own line, without the statements inside it."""
    inner = ast.stmt | ast.ExceptHandler
    return [part for part in ast.iter_child_nodes(statement) if not isinstance(part, inner)]
