"""Reads the objects in `dynamic_shapes`, and finds where a built package is compiled and run."""

import contextlib
import importlib
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

# Each is a module, and a name in it.
PACKAGER = "torch._inductor", "aoti_compile_and_package"
PACKAGE_LOADER = "torch._inductor", "aoti_load_package"
PACKAGE_CALL = "torch.export.pt2_archive._package", "AOTICompiledModel.__call__"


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


def declared_bounds(shapes: Any) -> set[int]:
    """Every `min` and `max` in `dynamic_shapes`."""
    dims = filter(None, map(fields_of, torch.utils._pytree.tree_leaves(shapes)))
    return {bound for dim in dims for bound in (dim.get("min"), dim.get("max")) if bound}


def symbols_of(program: Any) -> list[tuple[list[tuple[int, int]], Any, Any]]:
    """Each dynamic size: the input tensors and dimensions that have it, and its two bounds."""
    places: dict[Any, list[tuple[int, int]]] = {}
    for index, fake in enumerate(_input_tensors(program)):
        for dim, size in enumerate(fake.shape):
            if isinstance(size, torch.SymInt) and size.node.expr in program.range_constraints:
                places.setdefault(size.node.expr, []).append((index, dim))
    ranges = {symbol: program.range_constraints[symbol] for symbol in places}
    return [
        (places[s], max(int(r.lower), 1), int(r.upper) if float(r.upper) < 2**62 else math.inf)
        for s, r in ranges.items()
    ]


def shapes_of(program: Any, module: Any, args: Any, kwargs: Any) -> Any:
    """The `dynamic_shapes` that export the program's module as the program was exported."""
    tensors = list(filter(torch.is_tensor, torch.utils._pytree.tree_leaves((args, kwargs))))
    dims: dict[int, dict[int, Any]] = {}
    for places, low, high in symbols_of(program):
        for index, dim in places:
            bounds = {"min": low if low > 2 else None, "max": None if high == math.inf else high}
            dims.setdefault(index, {})[dim] = torch.export.Dim.DYNAMIC(**bounds)
    shapes = torch.export.ShapesCollection()
    for index, each in dims.items():
        shapes[tensors[index]] = each
    return shapes.dynamic_shapes(module, args, kwargs) if dims else None


def _input_tensors(program: Any) -> list[Any]:
    inputs = set(program.graph_signature.user_inputs)
    fakes = (
        n.meta.get("val") for n in program.graph.find_nodes(op="placeholder") if n.name in inputs
    )
    return list(filter(torch.is_tensor, fakes))


@contextlib.contextmanager
def last_program() -> Iterator[list[Any]]:
    """Collects what `torch.export.export` returns in the block, whoever calls it."""
    found, export = list[Any](), torch.export.export

    def keeping(*args: Any, **kwargs: Any) -> Any:
        found.append(export(*args, **kwargs))
        return found[-1]

    with mock.patch.object(torch.export, "export", keeping):
        yield found


def packager() -> tuple[Any, str]:
    return importlib.import_module(PACKAGER[0]), PACKAGER[1]


def package_builder() -> tuple[type, str]:
    """The method that builds the C++ of an AOTInductor package."""
    from torch._inductor.codecache import AotCodeCompiler

    return AotCodeCompiler, "compile"
