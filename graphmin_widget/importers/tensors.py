"""Reads the calls that create a script's tensors. Random contents are generated later."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.case.specs import TensorSpec, contiguous_stride
from graphmin_widget.case.values import Fill, TensorValue
from graphmin_widget.importers import limits
from graphmin_widget.importers.syntax import Names, Unreadable, device_named, shown
from graphmin_widget.system.blobs import Blob

SYMBOL = re.compile(r"[siu]\d+")
UNBOUND_SIZE = 8  # one value for all, so that sizes which had to be equal still are
_FACTORIES: dict[str, Fill | None] = {
    **dict.fromkeys(("torch.randn", "torch.rand", "torch.empty")),
    **{"torch.zeros": "zeros", "torch.ones": "ones"},
}


def symbols_in(trees: Iterable[ast.AST]) -> list[str]:
    found = (n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name))
    return list(dict.fromkeys(filter(SYMBOL.fullmatch, found)))


def bind_symbols(trees: Iterable[ast.AST], names: Names) -> None:
    for symbol in symbols_in(trees):
        if symbol not in names.symbols:
            names.symbols[symbol] = UNBOUND_SIZE
            names.unbound.append(symbol)


def symbolic_dims(shape: ast.expr) -> tuple[int, ...]:
    return tuple(dim for dim, size in enumerate(getattr(shape, "elts", ())) if symbols_in([size]))


def sizes_in(expression: ast.expr, names: Names) -> tuple[int, ...]:
    sizes = names.constant(expression)
    if not isinstance(sizes, tuple | list) or not all(map(_is_size, sizes)):
        raise Unreadable(expression, f"{shown(expression)} is not a list of sizes.")
    if len(sizes) > limits.MOST_DIMENSIONS:
        limit = limits.MOST_DIMENSIONS
        raise Unreadable(expression, f"the tensor is over the limit of {limit} dimensions.")
    return tuple(map(int, sizes))


def size_in(expression: ast.expr, names: Names) -> int:
    if not _is_size(size := names.constant(expression)):
        raise Unreadable(expression, f"{shown(expression)} is not a size.")
    return int(size)


def _is_size(size: Any) -> bool:
    return type(size) in (int, float) and 0 <= size < 2**63 and size == int(size)


def dtype_in(expression: ast.expr | None, names: Names, default: torch.dtype) -> torch.dtype:
    if expression is None:
        return default
    if not isinstance(dtype := names.constant(expression) or default, torch.dtype):
        raise Unreadable(expression, f"{shown(expression)} is not a dtype.")
    return dtype


def device_in(expression: ast.expr | None, names: Names) -> str:
    if expression is None:
        return "cpu"
    given = names.constant(expression) or "cpu"
    try:
        return full_name(device_named(given if isinstance(given, torch.device) else str(given)))
    except RuntimeError:
        raise Unreadable(expression, f"{shown(expression)} is not a device.") from None


def full_name(device: torch.device) -> str:
    return device.type if device.type in ("cpu", "meta") else f"{device.type}:{device.index or 0}"


def device_moved_to(call: ast.Call, names: Names) -> str | None:
    """Where `x.cuda()` or `x.to(device)` goes; None for any other call."""
    method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if method in ("cuda", "xpu", "cpu"):
        return full_name(torch.device(method))
    if method == "to":
        return device_in(names.arguments(call, "device").get("device"), names)
    return None


def fill_for(dtype: torch.dtype) -> Fill:
    """Random values, with zeros for integers as PyTorch does, so that indices are valid."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return "zeros"
    return "randn" if dtype.itemsize > 1 else "ones"  # there is no randn for 8-bit floats


def made_up(spec: TensorSpec, where: ast.AST, offset: int = 0) -> TensorValue:
    if len(spec.shape) != len(spec.stride):
        raise Unreadable(where, f"the shape {spec.shape} does not fit the strides {spec.stride}.")
    value = with_grad(TensorValue(spec, "", fill_for(spec.dtype), offset), spec.requires_grad)
    if max(value.storage_numel, spec.numel) * spec.dtype.itemsize > limits.LARGEST_TENSOR:
        limit = limits.LARGEST_TENSOR >> 30
        raise Unreadable(where, f"the tensor {spec} is over the limit of {limit} GiB.")
    return value


def tensor_in(expression: ast.expr, names: Names) -> TensorValue | None:
    """None if `expression` is not one of the ways to make a tensor."""
    if not isinstance(expression, ast.Call):
        return None
    call, path = expression, names.path(expression.func)
    if isinstance(call.func, ast.Attribute) and not path:
        inner = tensor_in(call.func.value, names)
        return inner and _after_method(inner, call.func.attr, call, names)
    if path.rpartition(".")[2] == "Parameter" and call.args:
        inner = tensor_in(call.args[0], names)
        given = names.arguments(call, "data", "requires_grad").get("requires_grad")
        inner = inner and with_grad(inner, given is None or names.constant(given))
        return inner and replace(inner, role="parameter")
    if path.rpartition(".")[2] == "rand_strided":
        return strided(names.arguments(call, "size", "stride", "dtype", "device"), call, names)
    if path == "torch.randint":
        given_size = names.arguments(call).get("size") or next(reversed(call.args), call)
        return strided(names.arguments(call) | {"size": given_size}, call, names, torch.int64)
    if path in _FACTORIES:
        is_one = len(call.args) == 1 and not isinstance(call.args[0], ast.Constant | ast.Name)
        size = call.args[0] if is_one else ast.copy_location(ast.Tuple(call.args), call)
        value = strided({"size": size} | names.arguments(call), call, names)
        return replace(value, content=_FACTORIES[path] or value.content)
    return _written_out(call, names) if path == "torch.tensor" and call.args else None


def strided(
    given: dict[str, ast.expr], where: ast.AST, names: Names, dtype: torch.dtype = torch.float32
) -> TensorValue:
    """From the expressions for `size`, and for any of the other parts of a layout."""
    if "size" not in given:
        raise Unreadable(where, "the tensor has no shape.")
    bind_symbols(given.values(), names)
    shape = sizes_in(given["size"], names)
    has_stride = "stride" in given and names.constant(given["stride"]) is not None
    spec = TensorSpec(
        dtype_in(given.get("dtype"), names, dtype),
        shape,
        sizes_in(given["stride"], names) if has_stride else contiguous_stride(shape),
        device_in(given.get("device"), names),
        "requires_grad" in given and bool(names.constant(given["requires_grad"])),
    )
    offset = size_in(given["storage_offset"], names) if "storage_offset" in given else 0
    return replace(made_up(spec, where, offset), dynamic_dims=symbolic_dims(given["size"]))


def with_grad(value: TensorValue, wanted: Any) -> TensorValue:
    can = value.spec.dtype.is_floating_point or value.spec.dtype.is_complex
    return replace(value, spec=replace(value.spec, requires_grad=bool(wanted) and can))


def _after_method(
    value: TensorValue, name: str, call: ast.Call, names: Names
) -> TensorValue | None:
    if name == "requires_grad_":
        return with_grad(value, not call.args or names.constant(call.args[0]))
    device = device_moved_to(call, names)
    return value.on(device) if device else None


def _written_out(call: ast.Call, names: Names) -> TensorValue:
    """Reads a tensor from its repr."""
    given = names.arguments(call, "data")
    device = device_in(given.get("device"), names)
    if getattr(given["data"], "value", None) is ... or "size" in given:  # fake, or empty
        return strided({"size": ast.Tuple([])} | given, call, names)
    dtype = dtype_in(given["dtype"], names, torch.float32) if "dtype" in given else None
    try:
        tensor = torch.tensor(names.constant(given["data"]), dtype=dtype, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise Unreadable(call, f"{shown(call)} is not a tensor: {error}") from None
    spec = TensorSpec(tensor.dtype, tuple(tensor.shape), tensor.stride(), device)
    value = TensorValue(spec, "", Blob.of(tensor.untyped_storage(), None))
    return with_grad(value, "requires_grad" in given and names.constant(given["requires_grad"]))
