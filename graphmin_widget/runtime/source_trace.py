"""Runs a program without the compiler, and records what each of its statements did."""

import ast
import contextlib
import inspect
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from types import CodeType, FrameType
from typing import Any

import torch

from graphmin_widget._torch import compiled
from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.graph import Facts, Ran
from graphmin_widget.case.whole_script import NOTE, RUN
from graphmin_widget.runtime import stand_ins
from graphmin_widget.runtime.scratch_program import ScratchProgram
from graphmin_widget.runtime.undeployed import instead_of_exporters
from graphmin_widget.runtime.user_source import is_library

_MOST_ITEMS, _LONGEST_VALUE = 64, 400
_SPARE_STEPS = 50_000  # an edit can make a loop endless
_WEIGHTS = {"eager": 0, "aot_eager": 1}  # any other backend weighs 2
# Of these flags, a plain function has only the first.
_KINDS = (
    inspect.CO_OPTIMIZED | inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
)
_NOT_USERS = ("torch", "numpy", "graphmin_widget", *(sys.stdlib_module_names - {"__main__"}))


@dataclass
class _Record:
    times: int = 0
    values: dict[str, str] = field(default_factory=dict)
    items: list[str | None] = field(default_factory=list)
    compiled_calls: int = 0
    backend_weight: int = 0  # only the first statement to use a backend counts it
    uses_backend: bool = False
    callees: dict[str, int] = field(default_factory=dict)
    is_compiled: bool = False


class SourceTrace:
    def __init__(self, program: ScratchProgram) -> None:
        self._program, self._file, graph = program, str(program.path), program.case.graph
        self._parts = {
            p.node.name: p for _, _, p in statements.flattened(statements.tree_of(graph)) if p
        }
        self._records: dict[str, _Record] = defaultdict(_Record)
        self._caller: _Record | None = None  # the statement whose compiled call is running
        self._entry: FrameType | None = None  # and its frame
        self._seen: set[CodeType] = set()
        self._named: set[Any] = set()  # by the libraries' code that ran
        self._last: dict[FrameType, str] = {}
        known = [node.facts.ran for node in graph.nodes if node.facts.ran]
        steps = sum(ran.times for ran in known)
        self._steps_left = 20 * steps + _SPARE_STEPS if known else math.inf
        # A statement, and the column of its call's end.
        self.sites: set[tuple[str, int | None]] = set()
        self.how: dict[str, Any] | None = None  # `torch.compile`'s keywords, or None for export
        self.was_cut_short = False  # at an export
        self.on_callee: Callable[[FrameType, str], Any] = lambda frame, name: None

    def run(self) -> list[Any]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            on_cut = partial(setattr, self, "was_cut_short", True)
            stack.enter_context(instead_of_exporters(partial(self._enter, 0), on_cut))
            stack.callback(sys.settrace, sys.gettrace())
            sys.settrace(self._on_call)
            return self._program.run(self._on_compiled_call)

    def facts(self) -> dict[str, Facts]:
        found = {}
        for node in self._program.case.graph.nodes:
            record, part = self._records[node.name], self._parts.get(node.name)
            targets = syntax_names.walk(getattr(part, "targets", ()))
            ran = Ran(
                record.times,
                tuple(record.values.items()),
                () if None in record.items else tuple(filter(None, record.items)),
                record.compiled_calls,
                record.backend_weight + len(record.callees),
                record.uses_backend,
                tuple((depth, name) for name, depth in record.callees.items()),
                record.is_compiled,
                not any(getattr(target, "attr", None) in self._named for target in targets),
            )
            found[node.name] = replace(node.facts, ran=ran)
        return found

    def _on_compiled_call(self, entry: compiled.Entry) -> Callable[[Any], None]:
        self.how = compiled.settings_of(entry.context)
        return self._enter(_WEIGHTS.get(str(self.how.get("backend")), 2))

    def _enter(self, weight: int) -> Callable[[Any], None]:
        frames = _stack()
        frame = next(f for f in frames if f.f_code.co_filename == self._file)
        name = self._name_at(frame)
        between = frames[: frames.index(frame)]
        is_direct = all(_package(f) in ("torch", "graphmin_widget") for f in between)
        column = list(frame.f_code.co_positions())[frame.f_lasti // 2][3]
        self.sites.add((name, column if is_direct else None))
        self._caller = record = self._records[name]
        record.compiled_calls += 1
        counted = sum(each.backend_weight for each in self._records.values())
        record.backend_weight += max(weight - counted, 0)
        record.uses_backend |= bool(weight)
        self._entry = frame
        return lambda _: setattr(self, "_caller", None)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code, is_own = frame.f_code, frame.f_code.co_filename == self._file
        if code not in self._seen and (self._caller or not is_own):
            self._first_call(frame, is_own)
        if self._caller and _is_callee(frame) and (local := self.on_callee(frame, _label(frame))):
            return local
        is_nameless = code.co_name.startswith("<") and code.co_name != "<module>"
        is_ours = is_nameless or code.co_name == NOTE
        return self._on_line if is_own and not is_ours else None

    def _first_call(self, frame: FrameType, is_own: bool) -> None:
        code, caller = frame.f_code, self._caller
        if not is_own and _package(frame) != "graphmin_widget":
            self._named.update(code.co_names, (c for c in code.co_consts if isinstance(c, str)))
        if caller or not _is_callee(frame):
            self._seen.add(code)
        if caller and _is_callee(frame):
            frames = _stack(frame)
            inside = frames[: frames.index(self._entry)] if self._entry in frames else []
            caller.callees[_label(frame)] = sum(map(_is_callee, inside))

    def _on_line(self, frame: FrameType, event: str, _: Any) -> Any:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise RuntimeError("The program runs for far longer than the original did.")
        if event == "exception":
            self._last.pop(frame, None)
            return self._on_line
        name, last = self._name_at(frame) if event == "line" else "", self._last.pop(frame, "")
        if last and last != name:
            self._finished(last, frame, name)
        if name:
            self._last[frame] = name
            self._records[name].times += last != name
            self._records[name].is_compiled |= self._caller is not None
        return self._on_line

    def _finished(self, name: str, frame: FrameType, following: str) -> None:
        record, part = self._records[name], self._parts.get(name)
        if isinstance(part, ast.For):
            is_entered = any(hasattr(p, "node") and p.node.name == following for p in part.body)
            if is_entered and len(record.items) <= _MOST_ITEMS:
                has_room = len(record.items) < _MOST_ITEMS
                record.items.append(_item(part.target, frame) if has_room else None)
        elif record.times == 1 and isinstance(part, ast.Assign | ast.AugAssign | ast.AnnAssign):
            values = ((key, _item(ast.Name(key), frame)) for key in syntax_names.bound([part]))
            record.values = {key: text for key, text in values if text}

    def _name_at(self, frame: FrameType) -> str:
        return self._program.source.lines.get(frame.f_lineno, "")


def _item(target: ast.expr, frame: FrameType) -> str | None:
    """An expression for the value that `target` has just been given."""
    if isinstance(target, ast.Tuple | ast.List):
        parts = [_item(each, frame) for each in target.elts]
        return None if None in parts else f"({', '.join(filter(None, parts))},)"
    own = getattr(target, "id", None)

    def global_name(value: Any) -> str:
        for name, held in frame.f_globals.items():
            if held is value and name != own:
                return name
        raise stand_ins.NoExpression

    with contextlib.suppress(stand_ins.NoExpression, KeyError, RuntimeError):
        scope = frame.f_locals if own in frame.f_locals else frame.f_globals
        text = stand_ins.expression(scope[str(own)], global_name)
        return text if len(text) <= _LONGEST_VALUE else None
    return None


def _stack(frame: FrameType | None = None) -> list[FrameType]:
    frames = [frame or sys._getframe(1)]
    while back := frames[-1].f_back:
        frames.append(back)
    return frames


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_callee(frame: FrameType) -> bool:
    """True for a function that can be compiled alone. Dynamo has its own rules for torch's."""
    code = frame.f_code
    is_plain = (
        code.co_name[0] != "<"
        and not code.co_name.endswith("__")
        and code.co_flags & _KINDS == inspect.CO_OPTIMIZED
    )
    if "<locals>" in code.co_qualname and is_library(frame.f_globals.get("__name__")):
        return False  # a decorator's wrapper, which many functions share
    return is_plain and code.co_name not in (NOTE, RUN) and _package(frame) not in _NOT_USERS


def _label(frame: FrameType) -> str:
    return frame.f_code.co_qualname.rpartition("<locals>.")[2]
