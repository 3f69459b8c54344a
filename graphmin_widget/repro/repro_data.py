"""The data file beside a script, for values that cannot be written as code."""

import pkgutil
import types
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from graphmin_widget.case.functions import Function
from graphmin_widget.case.literals import quoted
from graphmin_widget.case.restoring import Restorer, flat_tensor
from graphmin_widget.case.values import ObjectValue, TensorValue
from graphmin_widget.system.blobs import Blob


def data_file(script: Path) -> Path:
    return script.with_name(f"{script.stem}_inputs.pt")


class _Pickler(cloudpickle.Pickler):
    """A script cannot import graphmin, so an operator is saved as a look-up in torch."""

    def reducer_override(self, value: Any) -> Any:
        if callable(value) and (path := Function.of(value).path).startswith("torch.ops."):
            return pkgutil.resolve_name, (path.replace(".", ":", 1),)
        if isinstance(value, types.ModuleType) and value.__name__.startswith("torch.ops"):
            return pkgutil.resolve_name, (value.__name__.replace(".", ":", 1),)
        return super().reducer_override(value)


_PICKLE_MODULE = types.SimpleNamespace(__name__="cloudpickle", Pickler=_Pickler)


class ReproData:
    def __init__(self, script: Path, shared: Path | None = None) -> None:
        """`shared` is a run's tensor folder, for scripts that stay in that run."""
        self._script, self._shared = script, shared
        self._file = data_file(script)
        self._items: dict[str, Any] = {}
        self._blobs: set[Blob] = set()

    def flat_tensor(self, name: str, value: TensorValue) -> str:
        assert isinstance(value.content, Blob)
        if self._shared is None:
            self._items[name] = value
            return f"saved[{quoted(name)}]"
        self._blobs.add(value.content)
        return f'stored("{value.content.key}", {value.storage_numel}, {value.spec.dtype})'

    def object(self, name: str, value: ObjectValue) -> str:
        self._items[name] = value
        return f"copy.deepcopy(saved[{quoted(name)}])"

    def preamble(self, imports: set[str]) -> list[str]:
        lines = []
        if self._blobs and self._shared:
            imports.add("pathlib")
            depth = len(self._script.relative_to(self._shared.parent).parts) - 1
            lines += [
                "def stored(name, size, dtype):",
                f'    path = pathlib.Path(__file__).resolve().parents[{depth}] / "tensors" / name',
                "    return torch.from_file(str(path), size=size, dtype=dtype)",
                "",
                "",
            ]
        if self._items:
            has_objects = any(isinstance(item, ObjectValue) for item in self._items.values())
            imports.update(["pathlib", "copy"] if has_objects else ["pathlib"])
            path = f"pathlib.Path(__file__).with_name({quoted(self._file.name)})"
            lines += [f"saved = torch.load({path}, weights_only={not has_objects})", ""]
        return lines

    def save(self) -> None:
        for blob in self._blobs:
            assert self._shared
            blob.save(self._shared)
        if self._items:
            live = {
                name: flat_tensor(item)
                if isinstance(item, TensorValue)
                else Restorer(()).restore(item)
                for name, item in self._items.items()
            }
            torch.save(live, self._file, pickle_module=_PICKLE_MODULE, pickle_protocol=2)
