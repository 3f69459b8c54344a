"""Decodes saved JSON. Unless the run is trusted, nothing that it names is imported or run."""

import base64
import re
from collections import OrderedDict, namedtuple
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case.functions import Function
from graphmin_widget.case.settings import Backend
from graphmin_widget.case.values import TensorValue
from graphmin_widget.storage import allowlist, field_types, pickled_objects
from graphmin_widget.storage.encoding import COLLECTIONS, LAYERS
from graphmin_widget.storage.format import STRUCTURES
from graphmin_widget.system.blobs import KEY_LENGTH, Blob

_KEY = re.compile(f"[0-9a-f]{{{KEY_LENGTH}}}")


class Decoder:
    def __init__(self, tensors: Path, backend: Backend) -> None:
        """`backend` takes the place of a function that was not stored."""
        self._tensors, self._backend = tensors, backend
        self.trusts = False  # the record that is being decoded
        self._values: dict[TensorValue, TensorValue] = {}
        self._unsealed: dict[str | None, Any] = {}
        self.unopened: dict[str, str] = {}  # names of the objects that were not loaded, and why

    def __call__(self, data: Any) -> Any:
        if type(data) is list:
            return list(map(self, data))
        if type(data) is not dict:
            return data
        ((tag, content),) = data.items()
        if tag in COLLECTIONS:
            return COLLECTIONS[tag](map(self, content))
        if tag not in STRUCTURES:
            return self._rare(tag, content)
        value = field_types.checked(STRUCTURES[tag], {k: self(v) for k, v in content.items()})
        # A module finds its tensors by identity.
        return self._values.setdefault(value, value) if type(value) is TensorValue else value

    def _rare(self, tag: str, content: Any) -> Any:
        match tag, content:
            case "dict" | "OrderedDict", list():
                return (dict if tag == "dict" else OrderedDict)(self(content))
            case "storage", [str(key), int(nbytes)] if _KEY.fullmatch(key):
                return Blob(key, nbytes, self._tensors / key if nbytes else b"")
            case "torch", str() if isinstance(
                constant := vars(torch).get(content),
                torch.dtype | torch.layout | torch.memory_format,
            ):
                return constant
            case "device", str():
                return torch.device(content)
            case "float", str():
                return float(content)
            case "slice" | "range" | "complex", list():
                return {"slice": slice, "range": range, "complex": complex}[tag](*self(content))
            case "bytes", str():
                return base64.b64decode(content)
            case "ellipsis", None:
                return ...
            case "namedtuple", [str(name), list(pairs)]:
                members = dict(self(pairs))
                return namedtuple(name, members, rename=True)(*members.values())
            case "module", [str(name), list(pairs)] if name in LAYERS:
                return _module(name, dict(self(pairs)))
            case "backend", str():
                return self._backend or pickled_objects.absent(content)
            case "callable", str():
                return self._callable(content)
            case "pickle", [str(name), str() | None as text]:
                return self._pickled(name, text)
        raise ValueError(f"{tag!r} is not a kind of value, or does not hold one")

    def _callable(self, path: str) -> Any:
        if self.trusts or not allowlist.objection_to_function(path):
            return Function(path).resolve()
        return self._stand_in(path, "")

    def _pickled(self, name: str, text: str | None) -> Any:
        if text is None:
            return self._stand_in(name, "it could not be pickled")
        if not self.trusts:
            return self._stand_in(name, "")
        try:
            if text not in self._unsealed:
                self._unsealed[text] = pickled_objects.unsealed(text, self)
        except Exception as error:
            return self._stand_in(name, f"{type(error).__name__}: {error}")
        return self._unsealed[text]

    def _stand_in(self, name: str, reason: str) -> pickled_objects.Absent:
        self.unopened[name] = reason
        return pickled_objects.absent(name)


def _module(name: str, state: dict[str, Any]) -> torch.nn.Module:
    module = object.__new__(LAYERS[name])
    torch.nn.Module.__init__(module)
    module.__setstate__(state)
    return module
