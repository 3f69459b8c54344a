"""Short expressions for live values. A large tensor becomes a random one that is like it."""

import enum
from collections.abc import Callable
from typing import Any

import torch

from graphmin_widget.case.literals import Printer
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.values import MOST_IN_A_LITERAL

_MOST_INTEGERS = 64
_MOST_ITEMS = 4096


class NoExpression(Exception):
    pass


def expression(value: Any, other: Callable[[Any], str]) -> str:
    """`other` prints what is neither a constant, a tensor nor a plain container, or raises."""
    kind = type(value)
    if is_plain_tensor(value):
        return _tensor(value)
    if kind is torch.Size or (issubclass(kind, CONSTANT_TYPES) and not issubclass(kind, enum.Enum)):
        return Printer()(value)
    if kind not in (list, tuple, set, dict):
        return other(value)
    return container(value, lambda member: expression(member, other))


def container(value: Any, show: Callable[[Any], str]) -> str:
    if len(value) > _MOST_ITEMS:
        raise NoExpression(f"a {type(value).__name__} of {len(value):,} items")
    if type(value) is dict:
        return "{" + ", ".join(f"{show(key)}: {show(item)}" for key, item in value.items()) + "}"
    items = [show(item) for item in value]
    if type(value) is set:
        return "{" + ", ".join(sorted(items)) + "}" if items else "set()"
    text = ", ".join(items)
    return f"[{text}]" if type(value) is list else f"({text}{',' if len(items) == 1 else ''})"


def _tensor(tensor: torch.Tensor) -> str:
    data, shape = tensor.detach(), Printer()(tuple(tensor.shape))
    is_inexact = data.is_floating_point() or data.is_complex()
    keywords = "" if data.dtype == torch.float32 else f", dtype={data.dtype}"
    keywords += "" if data.is_cpu else f', device="{data.device}"'
    if data.is_meta or not data.numel():
        text = f"torch.zeros({shape}{keywords})"
    elif data.numel() > 1 and (data == (first := data.flatten()[0])).all():
        text = f"torch.full({shape}, {Printer()(first.item())}{keywords})"
    elif data.numel() <= (MOST_IN_A_LITERAL // 4 if is_inexact else _MOST_INTEGERS):
        text = f"torch.tensor({Printer()(data.tolist())}{keywords})"
    elif is_inexact:
        wide = data.to(torch.complex64 if data.is_complex() else torch.float32)
        spread = float(wide.nan_to_num(0, 0, 0).std())
        scale = "" if 0.25 < spread < 4 else f" * {spread:.1g}"
        text = f"torch.randn({shape[1:-1].rstrip(',') or shape}{keywords}){scale}"
    else:
        text = f"torch.randint({int(data.min())}, {int(data.max()) + 1}, {shape}{keywords})"
    if isinstance(tensor, torch.nn.Parameter):
        return f"torch.nn.Parameter({text}{'' if tensor.requires_grad else ', False'})"
    return f"({text}).requires_grad_()" if tensor.requires_grad else text
