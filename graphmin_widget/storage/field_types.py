"""Checks that what a file holds has the types that the code declares."""

import functools
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, Union


def checked(kind: type, fields: dict[str, Any]) -> Any:
    """`kind(**fields)`. Scripts are printed from these fields, so a number must be a number."""
    hints = _hints(kind)
    for name, value in fields.items():
        if not fits(value, hints[name]):
            raise TypeError(f"{kind.__name__}.{name} cannot be {type(value).__name__}")
    return kind(**fields)


def fits(value: Any, hint: Any) -> bool:
    if hint is Any or type(value) is hint:
        return True
    if hint is bool:  # earlier versions saved backward=1 as it was passed
        return type(value) is int and value in (0, 1)
    origin, parts = _parts(hint)
    if origin is None:
        return isinstance(value, hint) or (hint is float and isinstance(value, int))
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if not isinstance(value, origin):
        return False
    if origin not in (dict, list, tuple, set, frozenset, Mapping):  # it cannot be looked into
        return True
    if isinstance(value, dict):
        return all(fits(key, parts[0]) and fits(item, parts[1]) for key, item in value.items())
    if origin is tuple and parts[-1] is not ...:
        return len(value) == len(parts) and all(map(fits, value, parts))
    return all(fits(item, parts[0]) for item in value)


_hints = functools.cache(typing.get_type_hints)


@functools.cache
def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(hint), typing.get_args(hint)
