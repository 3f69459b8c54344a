"""Prints higher-order operators that Dynamo cannot trace again as the calls they came from.

Dynamo passes the values that a subgraph closes over as extra arguments, so we bind them again.
"""

import math
from collections.abc import Callable
from typing import Any

from graphmin_widget.case import triton_launches
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Node

Show = Callable[[Any], str]
REGION = "torch.ops.higher_order.invoke_subgraph"
_FLEX = "torch.nn.attention.flex_attention"
# The public function fills these in. It refuses those that are None here.
_FLEX_DEFAULTS = {
    "BACKEND": "AUTO",
    "PRESCALE_QK": False,
    "ROWS_GUARANTEED_SAFE": False,
    "BLOCKS_ARE_CONTIGUOUS": False,
    "WRITE_DQ": True,
    "OUTPUT_LOGSUMEXP": None,
    "OUTPUT_MAX": None,
}
_LATER_MASK_FIELDS = ("dq_write_order", "dq_write_order_full", "dq_kv_order", "dq_kv_order_spt")


def _flex_attention(node: Node, name: str, show: Show) -> list[str]:
    """The operator returns the result, and two statistics in base 2 that are seldom used."""
    query, key, value, score, mask, scale, options, for_score, for_mask = node.args
    attention, request = (show(Function(f"{_FLEX}.{n}")) for n in ("flex_attention", "AuxRequest"))
    arguments = [
        *map(show, (query, key, value)),
        _closure(score, "_score, _b, _h, _q, _k", for_score, show),
        f"_mask, scale={show(scale)}, enable_gqa=True",
    ]
    if own := {k: v for k, v in options.items() if _FLEX_DEFAULTS.get(k, ...) not in (v, None)}:
        arguments.append(f"kernel_options={show(own)}")
    statistics = {"lse": options.get("OUTPUT_LOGSUMEXP"), "max_scores": options.get("OUTPUT_MAX")}
    lines = _block_mask(mask, for_mask, show)
    if not any(statistics.values()):
        return [*lines, f"{name} = [{attention}({', '.join(arguments)}), None, None]"]
    wanted = ", ".join(f"{field}=True" for field, is_on in statistics.items() if is_on)
    to_base_2 = "" if options.get("BACKEND") == "FLASH" else f" / {math.log(2)}"
    parts = (f"_aux.{field}{to_base_2}" if is_on else "None" for field, is_on in statistics.items())
    return [
        *lines,
        f"_out, _aux = {attention}({', '.join(arguments)}, return_aux={request}({wanted}))",
        f"{name} = [_out, {', '.join(parts)}]",
    ]


def _block_mask(mask: tuple[Any, ...], lifted: Any, show: Show) -> list[str]:
    lengths, blocks, (*later, rows, columns, function) = mask[:2], mask[2:10], mask[10:]
    named = zip(_LATER_MASK_FIELDS, later, strict=False)
    settings = [show((rows, columns)), _closure(function, "_b, _h, _q, _k", lifted, show)]
    settings += [f"{field}={show(value)}" for field, value in named if value is not None]
    return [
        f"_mask = {show(Function(f'{_FLEX}.BlockMask'))}(",
        f"    {show(tuple(lengths))}, {', '.join(map(show, blocks))},",
        f"    {', '.join(settings)},",
        ")",
    ]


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
    triton_launches.PATH: triton_launches.statements,
}
