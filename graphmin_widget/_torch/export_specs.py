"""Reads the objects in `dynamic_shapes`, and finds where a built package is compiled and run."""

import importlib
from typing import Any

import torch


def per_argument(shapes: Any, model: Any, args: Any, kwargs: Any) -> Any:
    """Turns a `ShapesCollection` or `AdditionalInputs` into the usual nested form."""
    return (
        shapes.dynamic_shapes(model, args, kwargs) if hasattr(shapes, "dynamic_shapes") else shapes
    )


def fields_of(dim: Any) -> dict[str, Any] | None:
    """The fields of an `ExportDim`, or None if the dimension is static."""
    from torch.export.dynamic_shapes import _DimHint

    if isinstance(dim, str):  # the ONNX exporter takes a name alone
        return {"name": "DYNAMIC"}
    if isinstance(dim, _DimHint):
        hint = {"name": dim.type.name, "min": dim.min, "max": dim.max}
        return None if dim.type.name == "STATIC" else hint
    if not isinstance(dim, torch.export.Dim) or dim.min == dim.max:
        return None
    if root := getattr(dim, "root", None):
        line = dim.fn  # type: ignore[attr-defined]
        return (fields_of(root) or {}) | {"scale": line(1) - line(0), "offset": line(0)}
    return {
        "name": dim.__name__,
        "min": dim.min or None,
        "max": dim.max if type(dim.max) is int else None,
    }


def packager() -> tuple[Any, str]:
    return importlib.import_module("torch._inductor"), "aoti_compile_and_package"


def package_builder() -> tuple[type, str]:
    """The method that builds the C++ of an AOTInductor package."""
    from torch._inductor.codecache import AotCodeCompiler

    return AotCodeCompiler, "compile"


def loaded_package() -> type:
    from torch.export.pt2_archive._package import AOTICompiledModel

    return AOTICompiledModel
