"""Prints Dynamo's NumPy wrappers. It cannot trace them again, so each gets a helper function."""

from collections.abc import Callable
from typing import Any

from graphmin_widget._torch import dynamo_nodes
from graphmin_widget.case.functions import Function

HELPER = """\
@torch.compiler.allow_in_graph
def {name}(*args, **kwargs):
    return {wrapper}(*args, **kwargs)
"""


def numpy_wrapper(function: Function, show: Callable[[Any], str]) -> str | None:
    """The expression that creates `function`, or None if it is not a NumPy wrapper."""
    if function.path == dynamo_nodes.NUMPY_ATTRIBUTE_WRAPPER:
        return show(function)
    wrapped = dynamo_nodes.wrapped_numpy_call(function.foreign)
    return None if wrapped is None else f"{show(type(function.foreign))}({show(wrapped)})"
