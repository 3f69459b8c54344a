"""Finds the calls of `torch.compile` in a program's syntax, and changes their backend."""

import ast
from typing import Any


def is_compile(part: Any) -> bool:
    """True for `torch.compile(...)`, and for a module's `.compile()`."""
    if not (isinstance(part, ast.Call) and getattr(part.func, "attr", "") == "compile"):
        return False
    return ast.unparse(part.func) == "torch.compile" or not part.args


def set_backend(tree: ast.Module, backend: str) -> None:
    for part in ast.walk(tree):
        for index, decorator in enumerate(decorators := getattr(part, "decorator_list", [])):
            if ast.unparse(decorator) == "torch.compile":
                decorators[index] = ast.Call(decorator, [], [])
    calls: list[Any] = list(filter(is_compile, ast.walk(tree)))
    for call in calls:
        others = [each for each in call.keywords if each.arg not in ("backend", "mode", "options")]
        call.keywords = [ast.keyword("backend", ast.Constant(backend)), *others]
