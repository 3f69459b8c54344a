"""Walks the user's objects: what a call can reach, and what a copy of them would lose."""

import collections
import contextlib
import copyreg
import functools
import sys
import types
from collections.abc import Iterable
from typing import Any

import torch

from graphmin_widget._torch import optimizers, tensors
from graphmin_widget.runtime.user_source import is_library

CONTAINERS = (dict, list, set, frozenset, tuple, collections.deque)
# A container larger than this is a data set, not the state of a model.
_MOST_ITEMS = 100_000
_ATOMS = (str, bytes, int, float, complex, type(None), types.ModuleType)
_COPY_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")


def reachable(root: Any) -> list[Any]:
    """The objects in `root`'s attributes, items and closures, and the globals its code names."""
    return _walk(root, _ATOMS)


def copied(root: Any) -> list[Any]:
    """The objects that `copy.deepcopy` reaches. It does not enter functions or classes."""
    return _walk(root, (*_ATOMS, types.FunctionType, type))


def container_type(value: Any) -> Any:
    """The built-in base class of a container, or None. Its methods bypass any overrides."""
    kinds = (collections.OrderedDict, *CONTAINERS)
    return next((kind for kind in kinds if issubclass(type(value), kind)), None)


def contents(value: Any) -> list[Any]:
    """A container's members. Those of a dict are (key, value) pairs."""
    kind = container_type(value)
    return list(kind.items(value) if issubclass(kind, dict) else kind.__iter__(value))


def attributes(value: Any) -> dict[str, Any]:
    """The object's own `__dict__`, read without running its `__getattr__`."""
    with contextlib.suppress(AttributeError):
        if type(held := object.__getattribute__(value, "__dict__")) is dict:
            return held
    return {}


def global_names(function: types.FunctionType) -> list[str]:
    """The globals that the user's function may read or set. Library functions give none."""
    if _is_library(function.__globals__.get("__name__")):
        return []
    codes, names = [function.__code__], set[str]()
    for code in codes:
        names.update(code.co_names)
        codes += [part for part in code.co_consts if isinstance(part, types.CodeType)]
    return sorted(names & function.__globals__.keys())


def lost_in_copy(objects: Iterable[Any]) -> str:
    """Says what pickle or deepcopy would lose of these objects, or returns "" for nothing."""
    for value in objects:
        if lost := _lost_items(value) or _lost_attribute(value):
            return f"a copy of your {type(value).__name__} would lose {lost}"
    return ""


def _walk(root: Any, skipped: tuple[type, ...]) -> list[Any]:
    found: dict[int, Any] = {}
    stack = [root]
    while stack:
        value = stack.pop()
        if id(value) not in found and not issubclass(type(value), skipped) and _is_entered(value):
            found[id(value)] = value
            stack += _members(value)
    return list(found.values())


def _is_entered(value: Any) -> bool:
    """False for shared objects such as locks, loggers and files, and for very large containers."""
    if kind := container_type(value):
        return kind.__len__(value) <= _MOST_ITEMS
    callables = (types.FunctionType, types.MethodType, functools.partial, staticmethod, classmethod)
    if issubclass(type(value), (*callables, types.SimpleNamespace, torch.nn.Module, torch.Tensor)):
        return True
    if issubclass(type(value), type):
        return not _is_library(value.__module__)
    home = str(type(value).__module__)
    is_internal = home.startswith(("torch._", "torch.fx", "numpy", "IPython", "graphmin_widget"))
    return type(value) is object or not (is_internal or _is_standard(home))


def _members(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, type):
        return [*vars(value).values(), *value.__bases__]
    members = [kind, *attributes(value).values()]
    if container := container_type(value):
        held = contents(value)
        members += [part for pair in held for part in pair] if issubclass(container, dict) else held
    elif kind is types.FunctionType:
        members += [value.__globals__[name] for name in global_names(value)]
        members += value.__defaults__ or ()
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # the variable has not been set
                members.append(cell.cell_contents)
    elif kind is types.MethodType:
        members += value.__self__, value.__func__
    elif kind in (staticmethod, classmethod):
        members.append(value.__func__)
    elif issubclass(kind, functools.partial):
        members += value.func, value.args, value.keywords
    elif issubclass(kind, torch.Tensor):
        members.append(value.grad if value.is_leaf else None)
    else:
        members += [getattr(value, name, None) for name in copyreg._slotnames(kind)]  # type: ignore[attr-defined]
    return members


def _lost_items(value: Any) -> str:
    """Describes the items that a subclass's own `__iter__` or `items` would hide from a copy."""
    kind = container_type(value)
    if not kind or _is_standard(type(value).__module__) or kind is tuple:
        return ""
    try:
        shown = list(value.items() if issubclass(kind, dict) else value)
    except Exception:
        return "its items"
    real = contents(value)
    if issubclass(kind, dict):
        shown, real = ([part for pair in pairs for part in pair] for pairs in (shown, real))
    return "" if list(map(id, shown)) == list(map(id, real)) else "some of its items"


def _lost_attribute(value: Any) -> str:
    if issubclass(type(value), torch.Tensor):
        return "its hooks" if tensors.has_hooks(value) else ""
    if issubclass(type(value), torch.optim.Optimizer):
        if optimizers.has_hooks(value):
            return "its hooks"
    elif not _customizes_copying(type(value)):
        return ""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return "its state"
    if isinstance(reduced, str):  # it is looked up by name, so there is no copy
        return ""
    kept = {id(part) for part in _flattened(reduced[1:3])}
    for name, held in attributes(value).items():
        is_empty = held is None or held is False or (container_type(held) and not contents(held))
        if id(held) not in kept and not is_empty and not _is_torchs_bookkeeping(value, name):
            return f"its {name}"
    return ""


def _is_torchs_bookkeeping(value: Any, name: str) -> bool:
    is_optimizer = issubclass(type(value), torch.optim.Optimizer)
    return is_optimizer and name in optimizers.BOOKKEEPING_ATTRIBUTES


def _customizes_copying(kind: type) -> bool:
    owners = (base for base in kind.__mro__ if any(name in vars(base) for name in _COPY_METHODS))
    homes = (str(base.__module__) for base in owners)
    return not issubclass(kind, type) and any(
        not (_is_standard(home) or home.partition(".")[0] == "torch") for home in homes
    )


def _flattened(parts: Any, depth: int = 3) -> list[Any]:
    """`parts`, and the members of the plain containers that a state is packed in."""
    if not depth or type(parts) not in (tuple, list, dict):
        return [parts]
    members = parts.values() if type(parts) is dict else parts
    return [parts, *(inner for member in members for inner in _flattened(member, depth - 1))]


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _is_library(module: str | None) -> bool:
    return is_library(module) or str(module).startswith("graphmin_widget")
