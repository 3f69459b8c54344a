"""Encodes values as JSON. A type that JSON lacks becomes an object whose one key names it."""

import base64
import contextlib
import math
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any

import torch

from graphmin_widget.case.functions import Function
from graphmin_widget.case.settings import Settings
from graphmin_widget.runtime import pickling
from graphmin_widget.storage import pickled_objects
from graphmin_widget.storage.format import TAGS
from graphmin_widget.system.blobs import Blob

COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "torch.Size": torch.Size,
}
LAYERS = {
    name: kind
    for name, kind in (vars(torch.nn.modules.linear) | vars(torch.nn)).items()
    if isinstance(kind, type) and issubclass(kind, torch.nn.Module)
}
_COLLECTION_NAMES = {kind: name for name, kind in COLLECTIONS.items()}
_NATIVE = (str, int, bool, type(None))


class Encoder:
    def __init__(self, keeps_own_code: bool = False) -> None:
        """With `keeps_own_code`, the user's functions load without importing their modules."""
        self._keeps_own_code = keeps_own_code
        self.blobs: set[Blob] = set()  # every blob encoded so far

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind in _NATIVE:
            return value
        if kind in TAGS:
            return {TAGS[kind]: self._fields(value)}
        if kind in _COLLECTION_NAMES:
            is_names = kind is frozenset and all(type(item) is str for item in value)
            return {_COLLECTION_NAMES[kind]: sorted(value) if is_names else list(map(self, value))}
        if isinstance(value, list):
            return list(map(self, value))
        if isinstance(value, dict) and kind.__module__.startswith(("builtins", "coll", "torch.fx")):
            return {"OrderedDict" if kind is OrderedDict else "dict": self._pairs(value)}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(value)}
        return self._rare(value)

    def _fields(self, value: Any) -> dict[str, Any]:
        kind: type = type(value)
        held = ((name, getattr(value, name), default) for name, default in _defaults(kind))
        return {
            name: self._field(value, name, part)
            for name, part, default in held
            if type(part) is not type(default) or part != default
        }

    def _field(self, holder: Any, name: str, value: Any) -> Any:
        is_backend = isinstance(holder, Settings) and name == "backend" and callable(value)
        if is_backend and not self._keeps_own_code:
            return {"backend": pickled_objects.name_of(value)}
        return self(value)

    def _pairs(self, mapping: Mapping[Any, Any]) -> list[list[Any]]:
        return [[self(key), self(item)] for key, item in mapping.items()]

    def _rare(self, value: Any) -> dict[str, Any]:
        match value:
            case Blob():
                self.blobs.add(value)
                return {"storage": [value.key, value.nbytes]}
            case torch.dtype() | torch.layout() | torch.memory_format():
                return {"torch": str(value).removeprefix("torch.")}
            case torch.device():
                return {"device": str(value)}
            case slice() | range():
                return {type(value).__name__: self([value.start, value.stop, value.step])}
            case complex():
                return {"complex": self([value.real, value.imag])}
            case bytes():
                return {"bytes": base64.b64encode(value).decode()}
            case tuple() if hasattr(value, "_fields"):
                return {"namedtuple": [type(value).__name__, self._pairs(value._asdict())]}  # type: ignore[attr-defined]
            case torch.nn.Module() if LAYERS.get(type(value).__name__) is type(value):
                return {"module": [type(value).__name__, self._pairs(_state_of(value))]}
        if value is ...:
            return {"ellipsis": None}
        if callable(value) and not (function := Function.of(value)).foreign:
            return {"callable": function.path}
        with pickling.own_code_by_value() if self._keeps_own_code else contextlib.nullcontext():
            text = pickled_objects.sealed(value, self)
        text = text or pickled_objects.sealed(value, self)  # its globals may not be picklable
        return {"pickle": [pickled_objects.name_of(value), text]}


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    if not is_dataclass(kind):
        return [(name, MISSING) for name in kind._fields]
    return [
        (part.name, part.default if part.default_factory is MISSING else part.default_factory())
        for part in fields(kind)
        if part.init
    ]


def _state_of(module: torch.nn.Module) -> dict[str, Any]:
    """Returns the module's state without the entries that every new module has."""
    blank = vars(torch.nn.Module())
    state = module.__getstate__()
    return {key: held for key, held in state.items() if key not in blank or held != blank[key]}
