"""The job that writes a new program around one function that the compiled code calls."""

import contextlib
import gc
import inspect
import types
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from graphmin_widget._torch import config
from graphmin_widget.case import statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import edit_to
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.whole_script import NOTE, has_notes, whole_script
from graphmin_widget.checks import comparison
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state, object_state
from graphmin_widget.runtime.call_script import CallScript
from graphmin_widget.runtime.scratch_program import in_scratch
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.runtime.stand_ins import NoExpression

_MOST_CALLS, _MOST_NOTES = 24, 8


def descend(callee: str, case: Case, folder: Path | None, emit: Emit) -> None:
    """Emits the `Edit`, unless the function or its arguments cannot be written as source."""
    gc.unfreeze()  # or `get_referrers` would not find the functions that the server imported
    with (
        global_state.applied(case.settings),
        config.restored(),
        in_scratch(case, whole_script(case.graph, [])) as program,
        contextlib.suppress(NoExpression, statements.NotShrinkable),
    ):
        trace = SourceTrace(program)
        writer = _Writer(callee, trace, has_notes(case.graph))
        trace.on_callee = writer.on_callee
        trace.run()
        if writer.script and not writer.has_failed:
            tree, own = writer.script.tree(), str(program.path)
            places = {
                t: p for t, p in writer.script.builder.places.items() if not p.startswith(own)
            }
            by_text = {node.target: node for node in reversed(case.graph.nodes)}
            for _, text, part in statements.flattened(tree):
                if part and text in by_text and text in writer.script.builder.places:
                    part.node = by_text[text]
            if edit := edit_to(case.graph, tree, places):
                emit(edit)


class _Writer:
    def __init__(self, callee: str, trace: SourceTrace, notes: bool) -> None:
        self._callee, self._trace, self._notes = callee, trace, notes
        self.script: CallScript | None = None
        self.has_failed, self._calls, self._is_inside = False, 0, False

    def on_callee(self, frame: FrameType, name: str) -> Any:
        if name != self._callee or self._is_inside or self._calls == _MOST_CALLS:
            return None
        self._calls += 1
        try:
            changeable = self._write_call(frame)
        except (NoExpression, StopIteration):
            self.has_failed, self._calls = True, _MOST_CALLS
            return None
        before = {text: object_state.snapshot(value) for text, value in changeable.items()}
        self._is_inside = True

        def on_event(frame: FrameType, event: str, _: Any) -> Any:
            if event == "return":
                self._is_inside = False
                self._note_changes(changeable, before)
            return on_event

        return on_event

    def _write_call(self, frame: FrameType) -> dict[str, Any]:
        """Returns what the call may change, by its expression in the new program."""
        referrers = gc.get_referrers(frame.f_code)
        function = next(each for each in referrers if isinstance(each, types.FunctionType))
        if not self.script:
            self.script = CallScript(function)
            self.script.configure(
                Settings(config=config.changes(), state=global_state.read_state())
            )
        script, (args, kwargs), state = self.script, _arguments(frame), global_state.read_state()
        member = inspect.getattr_static(type(args[0]), function.__name__, None) if args else None
        target: Any = function
        if isinstance(member, types.FunctionType) and inspect.unwrap(member) is function:
            owner, *args = args
            is_forward = function.__name__ == "forward" and isinstance(owner, torch.nn.Module)
            target = owner if is_forward else function.__get__(owner)
        if self._trace.how is None:
            script.add_export(target, args, kwargs, {}, state)
            return {}
        callee = script.callee(target)
        given = script.arguments(target, args, kwargs)
        script.add(
            f"{script.compiled(callee, self._trace.how)}({', '.join(given)})", state, self._notes
        )
        changeable = {text.rpartition("=")[2].strip(): value for text, value in given.items()}
        changeable[callee.partition(".")[0]] = getattr(target, "__self__", target)
        changeable |= script.builder.mutable_globals
        return {text: v for text, v in changeable.items() if self._notes and text.isidentifier()}

    def _note_changes(self, values: dict[str, Any], before: dict[str, Any]) -> None:
        assert self.script
        changed = [
            object_state.expression(place, text)
            for text, value in values.items()
            for place, now in object_state.snapshot(value).items()
            if place in before[text] and comparison.plain_difference(now, before[text][place])
        ]
        self.script.builder.lines += [f"{NOTE}({text})" for text in changed[:_MOST_NOTES]]


def _arguments(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    code, values = frame.f_code, inspect.getargvalues(frame)
    args = [values.locals[name] for name in values.args[: code.co_argcount]]
    kwargs = {name: values.locals[name] for name in values.args[code.co_argcount :]}
    args += values.locals[values.varargs] if values.varargs else ()
    return args, kwargs | (values.locals[values.keywords] if values.keywords else {})
