"""Dynamo runs NumPy code through wrappers that it cannot trace, so a function names them anew."""

from collections.abc import Callable
from typing import Any

from graphmin_widget.case.functions import Function

_HOME = "torch._dynamo.utils"
# Each class of wrapper, and the attribute that holds what it was made from.
_WRAPPERS = {
    "numpy_to_tensor_wrapper": "f",
    "numpy_method_wrapper": "method",
    "numpy_operator_wrapper": "op",
}
HELPER = """\
@torch.compiler.allow_in_graph
def {name}(*args, **kwargs):
    return {wrapper}(*args, **kwargs)
"""


def numpy_wrapper(function: Function, show: Callable[[Any], str]) -> str | None:
    """Source that makes `function`, if it is one of those wrappers."""
    if function.path == f"{_HOME}.numpy_attr_wrapper":
        return show(function)
    kind = type(function.foreign)
    if kind.__module__ != _HOME or kind.__name__ not in _WRAPPERS:
        return None
    wrapped = getattr(function.foreign, _WRAPPERS[kind.__name__])
    return f"{show(kind)}({show(wrapped)})"
