"""Looks up names in torch's private tables of functions, dtypes and settings."""

import importlib
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch.utils._dtype_abbrs import dtype_abbrs


def dtypes_by_abbreviation() -> dict[str, torch.dtype]:
    """Maps the names in a printed graph, such as "f32", to dtypes."""
    return {short: dtype for dtype, short in dtype_abbrs.items()}


def native_function(name: str) -> Any:
    """Returns the C++ tensor function behind `torch.<name>`, or None."""
    return getattr(torch._C._VariableFunctions, name, None)


def native_modules() -> dict[str, Any]:
    """Returns the C++ modules behind `torch.nn.functional`, `torch.linalg` and so on, by path."""
    names = ("_nn", "_linalg", "_fft", "_special", "_sparse", "_nested")
    return {f"torch._C.{name}": getattr(torch._C, name) for name in names}


def custom_op_name(value: object) -> str | None:
    """Returns "namespace::name" if `value` was made by `torch.library.custom_op`."""
    return value._qualname if isinstance(value, CustomOpDef) else None


def declared_setting(module: str, key: str) -> tuple[Any, Any] | None:
    """Returns the default and the type of a compiler setting, or None if this torch lacks it."""
    entry = importlib.import_module(module)._config.get(key)
    return None if entry is None else (entry.default, entry.value_type)
