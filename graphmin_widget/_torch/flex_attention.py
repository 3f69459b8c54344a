"""Makes eager `flex_attention` compute its scores in pieces. Whole, they can fill any device."""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch

MOST_SCORES = 1 << 26


def in_pieces() -> contextlib.AbstractContextManager[Any]:
    module = sys.modules.get("torch._higher_order_ops.flex_attention")
    if not module:
        return contextlib.nullcontext()
    return mock.patch.object(module, "math_attention", partial(_by_rows, module.math_attention))


def _by_rows(
    attend: Callable[..., Any], query: Any, key: Any, value: Any, score: Any, mask: Any, *rest: Any
) -> Any:
    rows, per_row = query.size(2), query.size(0) * query.size(1) * key.size(2)
    if type(query) not in (torch.Tensor, torch.nn.Parameter) or rows * per_row <= MOST_SCORES:
        return attend(query, key, value, score, mask, *rest)
    step, pieces = max(MOST_SCORES // per_row, 1), []
    for start in range(0, rows, step):
        part = query[:, :, start : start + step]
        moved = (*mask[:-1], partial(_from_row, mask[-1], 2, start))
        pieces.append(attend(part, key, value, partial(_from_row, score, 3, start), moved, *rest))
    return tuple(torch.cat(results, 2) for results in zip(*pieces, strict=True))


def _from_row(function: Callable[..., Any], place: int, start: int, *args: Any) -> Any:
    return function(*args[:place], args[place] + start, *args[place + 1 :])
