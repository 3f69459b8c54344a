"""Pickles the user's own objects into a run, and stands in for those that are not loaded."""

import base64
import io
import pickle
from collections.abc import Callable
from typing import Any, NoReturn

from graphmin_widget.case.values import TensorValue
from graphmin_widget.errors import GraphminError
from graphmin_widget.runtime.pickling import Pickler
from graphmin_widget.storage.migrations import MOVED_MODULES


class Absent:
    """Stands in for something of the user's, so that a run can be viewed without it."""

    __name__: str

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise GraphminError(f"{self.__name__} was not loaded with the run.")

    def __repr__(self) -> str:
        return f"<{self.__name__}, not loaded>"


def absent(name: str) -> Absent:
    """Makes a stand-in. Its class takes `name` too, since nodes are labelled by class."""
    return type(name, (Absent,), {"__name__": name})()


def name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def sealed(value: Any, encode: Callable[[TensorValue], Any]) -> str | None:
    """Pickles `value`, with its tensors as references. Returns None if it cannot be pickled."""

    class Sealer(Pickler):
        def persistent_id(self, part: Any) -> Any:
            return encode(part) if isinstance(part, TensorValue) else None

    file = io.BytesIO()
    try:
        Sealer(file).dump(value)
    except Exception:
        return None
    return base64.b64encode(file.getvalue()).decode()


def unsealed(text: str, decode: Callable[[Any], TensorValue]) -> Any:
    """Unpickling can run any code, so call this only for a run that the user trusts."""

    class Unsealer(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> Any:
            return decode(pid)

        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(MOVED_MODULES.get(module, module), name)

    return Unsealer(io.BytesIO(base64.b64decode(text))).load()
