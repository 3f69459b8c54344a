"""The dynamic dimensions of a case that is exported: how they survive a cut, and their source."""

from collections.abc import Sequence
from dataclasses import replace

from graphmin_widget.case.literals import identifier, quoted
from graphmin_widget.case.values import ExportDim, TensorValue

_HINTS = ("AUTO", "DYNAMIC")


def inherited(value: TensorValue, inputs: Sequence[TensorValue]) -> TensorValue:
    """Gives each dynamic dimension of a new input the `Dim` of an old one that is as long."""
    known = {
        old.spec.shape[d.dim]: d for old in inputs for d in old.export_dims if _is_live(old, d)
    }
    if not known:
        return value
    sizes = {dim: value.spec.shape[dim] for dim in value.dynamic_dims}
    dims = (replace(known.get(size, ExportDim(dim, size)), dim=dim) for dim, size in sizes.items())
    return replace(value, export_dims=tuple(dims))


def in_force(value: TensorValue, scale: float) -> dict[int, tuple[ExportDim, int]]:
    """Each dynamic dimension, with its size in the example.

    One that was shrunk below its range is static, or export would reject it for that alone.
    """
    found = {}
    for each in value.export_dims:
        size = int(value.spec.shape[each.dim] * scale) if _is_live(value, each) else 0
        if size == each.size or size >= max(2, each.scale * (each.min or 0) + each.offset):
            found[each.dim] = each, size
    return found


def source_of(dim: ExportDim, size: int | None = None) -> str:
    bounds = [
        f"{key}={limit}" for key in ("min", "max") if (limit := getattr(dim, key)) is not None
    ]
    if dim.name in _HINTS:
        return f"torch.export.Dim.{dim.name}" + (f"({', '.join(bounds)})" if bounds else "")
    # Dimensions of one name must be equal, and an edit may have shrunk only some of them.
    name = dim.name if size in (None, dim.size) else f"{dim.name}_{size}"
    text = f"torch.export.Dim({', '.join([quoted(identifier(name)), *bounds])})"
    text = text if dim.scale == 1 else f"{dim.scale} * {text}"
    return f"{text} {'+' if dim.offset > 0 else '-'} {abs(dim.offset)}" if dim.offset else text


def _is_live(value: TensorValue, dim: ExportDim) -> bool:
    return dim.dim in value.dynamic_dims and dim.dim < len(value.spec.shape)
