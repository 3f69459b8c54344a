"""Refers to functions by dotted path, so that a graph can be sent, saved and printed."""

import builtins
import functools
import math
import operator
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget._torch import operators
from graphmin_widget._torch.operators import HigherOrderOperator, OpOverload, OpOverloadPacket

# Later namespaces win, so that a function gets the name that people write.
_NAMESPACES: dict[str, Any] = {
    "torch.Tensor": torch.Tensor,
    "torch.special": torch.special,
    "torch.fft": torch.fft,
    "torch.linalg": torch.linalg,
    "torch.nn.functional": torch.nn.functional,
    "torch": torch,
    "math": math,
    "operator": operator,
    "builtins": builtins,
}


@dataclass(frozen=True)
class Function:
    path: str
    foreign: Callable[..., Any] | None = None  # the function itself, if the path cannot find it

    @staticmethod
    def of(function: Callable[..., Any]) -> "Function":
        if isinstance(function, OpOverload | OpOverloadPacket):
            return Function(f"torch.ops.{function}")
        if isinstance(function, HigherOrderOperator):
            return Function(f"torch.ops.higher_order.{function.name()}")
        if path := _public_paths().get(id(function)):
            return Function(path)
        module = getattr(function, "__module__", None) or ""
        name = getattr(function, "__name__", type(function).__name__)
        if module.partition(".")[0] == "torch":
            for path in operators.possible_paths(function, module, name):
                if _finds(path, function):
                    return Function(path)
        return Function(f"{module}.{name}", function)

    @property
    def label(self) -> str:
        if self.path.startswith("torch.ops."):
            return self.path.removeprefix("torch.ops.").removeprefix("higher_order.")
        return self.path.rpartition(".")[2]

    def resolve(self) -> Callable[..., Any]:
        return self.foreign or _look_up(self.path)


@functools.cache
def _public_paths() -> dict[int, str]:
    paths: dict[int, str] = {}
    for prefix, namespace in _NAMESPACES.items():
        members = vars(namespace)
        if isinstance(namespace, type):
            members = {**vars(namespace.__mro__[1]), **members}
        for name, member in members.items():
            if not callable(member) or name == "_":
                continue
            if id(member) not in paths or getattr(member, "__name__", None) == name:
                paths[id(member)] = f"{prefix}.{name}"
    return paths


def _finds(path: str, function: Callable[..., Any]) -> bool:
    try:
        return _look_up(path) is function
    except (ImportError, AttributeError, ValueError):
        return False


def _look_up(path: str) -> Callable[..., Any]:
    if path in operators.LAZILY_REGISTERED:
        return _import(operators.LAZILY_REGISTERED[path])
    if path.startswith("torch.ops."):  # not cached: a notebook can define an operator again
        return _getter(path.removeprefix("torch."))(torch)
    return _import(path)


_getter = functools.cache(operator.attrgetter)
_import = functools.cache(pkgutil.resolve_name)
