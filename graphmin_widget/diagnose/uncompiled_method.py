"""The workaround that leaves one method of the user's model uncompiled."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from graphmin_widget.capturing import whole_model
from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.report import Emit
from graphmin_widget.diagnose.options import Option
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.runtime.user_source import Line, line_in


def places_of(point: Checkpoint) -> list[Line]:
    """The user's lines that the failing calls came from. Lowering to ATen loses them."""
    for each in point.lineage():
        found = (line_in(node.facts.source) for node in each.case.graph.nodes if node.is_call)
        if places := [(file, line) for file, line in found if file]:
            return places
    return []


def try_it(source: Call | PackedCall, places: list[Line], check: Check, emit: Emit) -> None:
    """A job that emits the `Option`, if there is such a method, and compares the model with it."""
    with opened(source) as (call, _):
        owner, name = next(_methods(call.model, places), (None, ""))
    if owner:
        emit(Option("", method=(owner.__module__, owner.__qualname__, name)))
        with mock.patch.object(owner, name, torch.compiler.disable(vars(owner)[name])):
            whole_model.compare(source, check, emit)


def _methods(model: Any, places: list[Line]) -> Iterator[tuple[type, str]]:
    """Those that hold one of the lines. Without its own `forward`, nothing would be compiled."""
    kinds = dict.fromkeys(map(type, model.modules())) if isinstance(model, torch.nn.Module) else {}
    for owner in (base for kind in kinds for base in kind.__mro__):
        if owner.__module__.startswith("torch.") or owner.__qualname__ != owner.__name__:
            continue
        for name, member in vars(owner).items():
            if inspect.isfunction(member) and (name != "forward" or not isinstance(model, owner)):
                code = inspect.unwrap(member).__code__
                lines = {line for _, _, line in code.co_lines()}
                home = Path(code.co_filename).name
                if any(line in lines and Path(file).name == home for file, line in places):
                    yield owner, name
