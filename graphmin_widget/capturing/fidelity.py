"""Checks that the function we print for a captured graph computes what that graph computes."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from graphmin_widget.case.case import Case
from graphmin_widget.case.recording import is_plain_tensor
from graphmin_widget.case.restoring import Everything, Restorer
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import TensorValue
from graphmin_widget.checks.comparison import plain_difference
from graphmin_widget.jobs.survey import UNINITIALISED
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.program import Program


def interpreted(graph: torch.fx.GraphModule) -> Callable[..., Any]:
    """Runs the graph node by node. fx's own code for it can be wrong: `(-2) ** x` as `-2 ** x`."""
    interpreter = torch.fx.Interpreter(graph)
    interpreter.extra_traceback = False
    return interpreter.run


def difference(
    case: Case, arguments: tuple[Any, ...], returned: Any, rng: dict[str, torch.Tensor]
) -> str:
    """How our function differs from Dynamo's graph, or "" if it does not.

    The graph has just run on `arguments`. `case` and `rng` are from just before that.
    """
    tensors = [value for value in arguments if isinstance(value, torch.Tensor)]
    reads_uninitialised = any(node.family in UNINITIALISED for node in case.graph.walk())
    if reads_uninitialised or not all(map(is_plain_tensor, tensors)):  # a subclass can run any code
        return ""
    theirs, after = _named(returned, _matching(case, tensors)), global_state.rng_states()
    try:
        ours = _results(case, rng)
        found = _first_difference(ours, theirs)
        # Some kernels are not deterministic, and then no two runs need agree.
        return "" if found and _first_difference(ours, _results(case, rng)) else found
    except Exception as error:
        return f"a call raises {type(error).__name__}: {error}"
    finally:
        global_state.set_rng_states(after)


def _results(case: Case, rng: dict[str, torch.Tensor]) -> dict[str, Any]:
    restorer, program = Restorer(case.values, Everything()), Program(case)
    with program.loaded(), warnings.catch_warnings(action="ignore"):
        arguments = program.arguments(restorer)
        global_state.set_rng_states(rng)
        returned = program.function(*arguments)
    values = {name: value for name, value in case.inputs.items() if isinstance(value, TensorValue)}
    return _named(returned, restorer.restore(values))


def _matching(case: Case, tensors: list[torch.Tensor]) -> dict[str, Any]:
    """The graph's tensor arguments by name. Dynamo also passes floats as 0-d float64 tensors."""
    names = [name for name, value in case.inputs.items() if type(value) in (TensorValue, float)]
    if len(names) != len(tensors):
        return {}
    pairs = zip(names, tensors, strict=True)
    return {name: tensor for name, tensor in pairs if type(case.inputs[name]) is TensorValue}


def _named(returned: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    named = {f"output {index}": value for index, value in enumerate(leaves(returned))}
    return named | {f"input {name} after the call": value for name, value in inputs.items()}


def _first_difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    for name, expected in theirs.items():
        if how := plain_difference(ours.get(name), expected):
            return f"{name} is wrong: {how}"
    return ""
