"""What Dynamo records about the nodes of its graphs, and the wrappers that it calls for NumPy."""

import re
from typing import Any

from torch import fx

_UTILS = "torch._dynamo.utils"
NUMPY_ATTRIBUTE_WRAPPER = f"{_UTILS}.numpy_attr_wrapper"
# Each wrapper class, and the attribute that holds the argument it was created with.
_NUMPY_WRAPPERS = {
    "numpy_to_tensor_wrapper": "f",
    "numpy_method_wrapper": "method",
    "numpy_operator_wrapper": "op",
}
_NOT_MODULE_NAMES = ("L", "G", "self", "_modules", "getattr", "fn")


def has_metadata(node: fx.Node) -> bool:
    return bool(node.meta)


def fake_value(node: fx.Node) -> Any:
    """The fake tensor or symbolic number that the node had during tracing, or None."""
    return node.meta.get("example_value")


def is_static_input(node: fx.Node) -> bool:
    """True for parameters, buffers and other inputs whose address stays the same."""
    return "_dynamo_static_input_type" in node.meta.get("tensor_dict", ())


def is_float_passed_as_tensor(node: fx.Node) -> bool:
    """Dynamo passes a dynamic float as a 0-d tensor, and calls `item` on it."""
    argument: Any = node.meta.get("grapharg")
    # NumPy arrays are passed as tensors too, but `is_tensor` is true for them.
    return getattr(argument, "pass_arg_as_tensor", False) and not argument.is_tensor


def module_path(node: fx.Node) -> str:
    """The innermost module that made the node, such as `blocks.0.mlp`, or ""."""
    stack = node.meta.get("nn_module_stack")
    if not stack:
        return ""
    entry = list(stack.values())[-1]
    source = entry[0] if isinstance(entry, tuple) else str(entry)  # L['self']._modules['blocks']
    return ".".join(part for part in re.findall(r"\w+", source) if part not in _NOT_MODULE_NAMES)


def wrapped_numpy_call(wrapper: Any) -> Any:
    """The function or method name inside one of Dynamo's NumPy wrappers. None for other objects."""
    kind = type(wrapper)
    if kind.__module__ != _UTILS or kind.__name__ not in _NUMPY_WRAPPERS:
        return None
    return getattr(wrapper, _NUMPY_WRAPPERS[kind.__name__])
