"""Prints constants as Python source. Text from users only appears inside string literals."""

import builtins
import enum
import json
import keyword
import math
import re
from collections.abc import Callable
from typing import Any

import torch

from graphmin_widget._torch import triton_kernels
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import fresh_name

# Names that generated functions and scripts use for themselves.
_RESERVED = {
    *dir(builtins),
    *("torch", "operator", "math", "fn", "self", "device"),
    *("_step", "_carry", "_x", "_out", "_ys", "_grad", "_score", "_b", "_h", "_q", "_k"),
    *("triton", "_meta", "functools", "exported", "_model", "_deploy"),
    *("copy", "faulthandler", "pathlib", "re", "sys", "warnings", "caught", "warning"),
    *("outputs", "seeds", "saved", "stored", "compiled_fn", "run", "main", "expected", "actual"),
}


def is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def identifier(name: str) -> str:
    safe = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) or "_"
    return f"{safe}_" if keyword.iskeyword(safe) or safe in _RESERVED else safe


def quoted(text: str) -> str:
    # JSON's escapes are valid Python, except for characters above U+FFFF.
    return json.dumps(text) if text.isascii() else ascii(text)


class Printer:
    """Prints values, and records the imports and objects that the printed source needs."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.foreign: dict[str, Any] = {}  # objects that have no literal, by their variable name
        self.taken: set[str] = set()

    def __call__(self, value: Any, special: Callable[[Any], str | None] = lambda _: None) -> str:
        """`special` is tried first on each value, and returns None for those it does not handle."""
        if (text := special(value)) is not None:
            return text
        if isinstance(value, dict):
            pairs = (f"{self(key)}: {self(item, special)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, slice | range):
            return type(value).__name__ + self((value.start, value.stop, value.step), special)
        if not isinstance(value, tuple | list | set):
            return self._leaf(value)
        items = ", ".join(self(item, special) for item in value)
        if isinstance(value, torch.Size):  # `x.new` takes it as a shape, and a tuple as values
            return f"torch.Size([{items}])"
        if isinstance(value, tuple):
            return f"({items},)" if len(value) == 1 else f"({items})"
        return f"[{items}]" if isinstance(value, list) else f"set([{items}])"

    def arguments(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        special: Callable[[Any], str | None] = lambda _: None,
    ) -> str:
        parts = [self(arg, special) for arg in args]
        for key, value in kwargs.items():
            plain = is_plain_name(key)
            parts.append(
                f"{key}={self(value, special)}" if plain else f"**{self({key: value}, special)}"
            )
        return ", ".join(parts)

    def name_for(self, value: Any, wanted: str) -> str:
        known = next((name for name, held in self.foreign.items() if held is value), None)
        name = known or fresh_name(identifier(wanted), self.taken)
        self.foreign[name] = value
        return name

    def _leaf(self, value: Any) -> str:
        if isinstance(value, Function):
            return self._function(value)
        if isinstance(value, enum.Enum) and not Function.of(type(value)).foreign:
            return f"{self._function(Function.of(type(value)))}.{value.name}"
        if isinstance(value, str):
            return quoted(value)
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if isinstance(value, complex):
            return f"complex({self._leaf(value.real)}, {self._leaf(value.imag)})"
        if isinstance(value, torch.device):
            return f"torch.device({quoted(str(value))})"
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return str(value)
        if value is None or type(value) in (bool, int, bytes):
            return repr(value)
        if value is ...:
            return "..."
        if text := triton_kernels.as_source(value):
            self.imports.add("triton")
            return text
        if callable(value):
            return self._function(Function.of(value))
        return self.name_for(value, "constant")

    def _function(self, function: Function) -> str:
        if function.foreign:
            return self.name_for(function.foreign, function.label.strip("<>"))
        parts = function.path.split(".")
        if parts[0] == "builtins":
            return identifier(parts[1]).removesuffix("_")
        if parts[0] != "torch":
            self.imports.add(identifier(parts[0]).removesuffix("_"))
        elif parts[1] == "ops" and parts[2] in _REGISTERED_BY:
            self.imports.add(_REGISTERED_BY[parts[2]])
        elif len(parts) > 2 and not _ALWAYS_LOADED.fullmatch(".".join(parts[1:-1])):
            self.imports.add(".".join(parts[:-1]))
        text = parts[0]
        for part in parts[1:]:
            plain = is_plain_name(part)
            text = f"{text}.{part}" if plain else f"getattr({text}, {quoted(part)})"
        return text


_ALWAYS_LOADED = re.compile(
    r"(ops|linalg|fft|special|Tensor|_C|_VF|functional)(\..*)?|nn(\.functional|\.init)?"
)
_REGISTERED_BY = {
    "prims": "torch._inductor.inductor_prims",
    "inductor": "torch._inductor.inductor_prims",
    "higher_order": "torch._dynamo",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
}
