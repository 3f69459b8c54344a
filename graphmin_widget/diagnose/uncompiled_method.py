"""The workaround that leaves one method of the user's model uncompiled."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.checks.report import Emit
from graphmin_widget.diagnose.options import Option
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.runtime.user_source import cited

_PLACE = re.compile(r"(.+?):(\d+):")


def places_of(point: Checkpoint) -> list[tuple[str, int]]:
    """The user's lines that the failing calls came from. Lowering to ATen loses them."""
    for each in point.lineage():
        found = [_PLACE.match(n.facts.source) for n in each.case.graph.nodes if n.is_call]
        if any(found):
            return [(place[1], int(place[2])) for place in filter(None, found)]
    return []


def try_it(
    compare: Callable[..., None],
    source: Call | PackedCall,
    places: list[tuple[str, int]],
    check: Any,
    emit: Emit,
) -> None:
    """A job that emits the `Option`, if there is such a method, and runs `compare` with it."""
    with opened(source) as (call, _):
        owner, name = next(_methods(call.model, places), (None, ""))
    if owner:
        emit(Option("", method=(owner.__module__, owner.__qualname__, name)))
        with mock.patch.object(owner, name, torch.compiler.disable(vars(owner)[name])):
            compare(source, check, emit)


def _methods(model: Any, places: list[tuple[str, int]]) -> Iterator[tuple[type, str]]:
    """Those that hold one of the lines. Without its own `forward`, nothing would be compiled."""
    kinds = dict.fromkeys(map(type, model.modules())) if isinstance(model, torch.nn.Module) else {}
    for owner in (base for kind in kinds for base in kind.__mro__):
        if owner.__module__.startswith("torch.") or owner.__qualname__ != owner.__name__:
            continue
        for name, member in vars(owner).items():
            if inspect.isfunction(member) and (name != "forward" or not isinstance(model, owner)):
                code = inspect.unwrap(member).__code__
                lines = {line for _, _, line in code.co_lines()}
                names = code.co_filename, cited(code.co_filename, 0).rpartition(":")[0]
                if any(
                    line in lines and Path(file).name in {Path(n).name for n in names}
                    for file, line in places
                ):
                    yield owner, name
