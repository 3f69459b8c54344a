"""Prints higher-order operators that Dynamo cannot trace again as the calls they came from.

Dynamo passes the values that a subgraph closes over as extra arguments, so we bind them again.
"""

from collections.abc import Callable
from typing import Any

from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Node

Show = Callable[[Any], str]
REGION = "torch.ops.higher_order.invoke_subgraph"


def _flex_attention(node: Node, name: str, show: Show) -> list[str]:
    *tensors, score, (*mask, mask_function), scale, options, for_score, for_mask = node.args
    block_mask = [*map(show, mask), _closure(mask_function, "_b, _h, _q, _k", for_mask, show)]
    arguments = [
        *map(show, tensors),
        _closure(score, "_score, _b, _h, _q, _k", for_score, show),
        f"({', '.join(block_mask)})",
        *map(show, (scale, options)),
    ]
    return [f"{name} = {show(node.target)}({', '.join(arguments)})"]


def _region(node: Node, name: str, show: Show) -> list[str]:
    """Prints a plain call. The function's definition carries the region decorator."""
    function, _, *arguments = node.args
    return [f"{name} = {show(function)}({', '.join(map(show, arguments))})"]


def _hook(node: Node, name: str, show: Show) -> list[str]:
    tensor, hook, *lifted = node.args
    return [
        f"{name} = {show(tensor)}",
        f"{name}.register_hook({_closure(hook, '_grad', lifted, show)})",
    ]


def _scan(node: Node, name: str, show: Show) -> list[str]:
    step, carry, sequences, lifted = node.args
    scan, count = show(Function("torch._higher_order_ops.scan")), len(carry)
    return [
        "def _step(_carry, _x):",
        f"    _out = {show(step)}(*_carry, *_x, *{show(lifted)})",
        f"    return list(_out[:{count}]), list(_out[{count}:])",
        f"_carry, _ys = {scan}(_step, {show(list(carry))}, {show(list(sequences))})",
        f"{name} = [*_carry, *_ys]",
    ]


def _closure(function: Any, parameters: str, lifted: Any, show: Show) -> str:
    call = f"{show(function)}({parameters}, *{show(lifted)})"
    return f"lambda {parameters}: {call}" if lifted else show(function)


WRITERS: dict[str, Callable[[Node, str, Show], list[str]]] = {
    "torch.ops.higher_order.flex_attention": _flex_attention,
    "torch.ops.higher_order.register_hook": _hook,
    "torch.ops.higher_order.scan": _scan,
    REGION: _region,
}
