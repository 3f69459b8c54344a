"""The classes of the objects under `torch.ops`, and where torch keeps some of its functions."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import HigherOrderOperator, OperatorBase, OpOverload, OpOverloadPacket

__all__ = ["CustomOpDef", "HigherOrderOperator", "OpOverload", "OpOverloadPacket", "OperatorBase"]

# These are missing from `torch.ops` until Dynamo needs them, so they are imported by name.
LAZILY_REGISTERED = {
    "torch.ops.higher_order.register_hook": "torch._higher_order_ops.register_hook:register_hook_op"
}


def qualified_name(custom_op: CustomOpDef) -> str:
    """The `namespace::name` of an operator made with `torch.library.custom_op`."""
    return custom_op._qualname


def aten_schemas(name: str) -> list[str]:
    """The signature of each overload of the ATen operator `name`, such as "add"."""
    return list(map(str, torch._C._jit_get_schemas_for_operator(f"aten::{name}")))


def possible_paths(function: Callable[..., Any], module: str, name: str) -> list[str]:
    """The dotted paths that may lead to a function of torch's that has no public name."""
    paths = [f"{module}.{name}", f"torch._VF.{name}"]
    if not module.startswith("torch._numpy."):
        return paths
    # `torch._numpy` exports wrapped functions, some of them under a different name.
    members = vars(sys.modules["torch._numpy"])
    return [f"torch._numpy.{key}" for key, member in members.items() if member is function] + paths


@functools.cache
def factory_names() -> frozenset[str]:
    """The functions, such as `zeros`, that create a tensor on the default device."""
    from torch.utils._device import _device_constructors

    names = {function.__name__ for function in _device_constructors()}
    return frozenset({*names, "fftfreq", "rfftfreq", "_efficientzerotensor"})
