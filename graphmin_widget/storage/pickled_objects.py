"""The user's own functions and objects in a saved run: left out, or pickled and kept sealed."""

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
    """Its class has the name too, since that is what a module's node is labelled with."""
    return type(name, (Absent,), {"__name__": name})()


def name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def sealed(value: Any, encode: Callable[[TensorValue], Any]) -> str | None:
    """A pickle that leaves its tensors in the run's folder. None if there can be none."""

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
    """Runs whatever the pickle says, so it is only for a run that the user trusts."""

    class Unsealer(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> Any:
            return decode(pid)

        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(MOVED_MODULES.get(module, module), name)

    return Unsealer(io.BytesIO(base64.b64decode(text))).load()
