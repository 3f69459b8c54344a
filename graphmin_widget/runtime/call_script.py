"""Writes a program that makes some calls of a compiled function, from live objects."""

import ast
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from graphmin_widget._torch import config
from graphmin_widget.case.literals import Printer, is_plain_name
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.whole_script import NOTE
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.call_context import CallContext
from graphmin_widget.runtime.source_builder import SourceBuilder
from graphmin_widget.runtime.stand_ins import NoExpression


class CallScript:
    """Each call's arguments are written when it is added, so they may change afterwards."""

    def __init__(self, opened: Any = None) -> None:
        self.builder = SourceBuilder(opened)
        self._compiled: dict[str, str] = {}

    def configure(self, settings: Settings) -> None:
        lines, printer = self.builder.lines, Printer()
        for path, value in settings.config.items():
            lines.append(f"import {config.split(path)[0]}")
            lines.append(f"{path} = {self.builder.expression(value, 'setting')}")
        for name, value in settings.state.items():
            if name != "threads" and not (switch := global_state.SWITCHES[name]).block:
                lines.append(switch.source.format(printer(value)))

    def callee(self, function: Any) -> str:
        if inspect.ismethod(function):
            owner = function.__self__
            return f"{self.callee(owner)}.{function.__name__}"
        return self.builder.variable(function, type(function).__name__.lower())

    def compiled(self, callee: str, keywords: dict[str, Any]) -> str:
        if callee not in self._compiled:
            text = self.builder.compile_call(callee, keywords)
            self._compiled[callee] = self.builder.assigned(object(), "compiled", text)
        return self._compiled[callee]

    def arguments(
        self, function: Any, args: Iterable[Any], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        """The text of each argument in the call, with its value."""
        try:
            names = list(inspect.signature(getattr(function, "forward", function)).parameters)
        except (TypeError, ValueError):
            names = []
        texts = [(self.builder.variable(v, (names[n:] or ["x"])[0]), v) for n, v in enumerate(args)]
        texts += [(f"{key}={self.builder.variable(v, key)}", v) for key, v in kwargs.items()]
        return {f"{text}{' ' * number}": value for number, (text, value) in enumerate(texts)}

    def add(self, statement: str, state: dict[str, Any], notes: bool = False) -> None:
        switches = ((global_state.SWITCHES[name], value) for name, value in state.items())
        blocks = [s.source.format(Printer()(value)) for s, value in switches if s.block]
        statement = f"{NOTE}({statement})" if notes else statement
        self.builder.lines.append(f"with {', '.join(blocks)}: {statement}" if blocks else statement)

    def restore(self, context: CallContext, others: Sequence[CallContext]) -> None:
        """Sets the values that were different at some other call, or are different by now."""
        for (holder_id, name), (holder, value) in context.values.items():
            is_global = inspect.isfunction(holder)
            now = (holder.__globals__ if is_global else vars(holder)).get(name, value)
            seen = (other.values.get((holder_id, name), (holder, value))[1] for other in others)
            if any(each != value for each in (now, *seen)) and is_plain_name(name):
                owner = self.builder.name_of(holder)
                if name == "training" and owner and isinstance(holder, torch.nn.Module):
                    self.builder.lines.append(f"{owner}.train({value})")
                elif owner:
                    target = name if is_global else f"{owner}.{name}"
                    self.builder.lines.append(f"{target} = {Printer()(value)}")

    def add_export(
        self, model: Any, args: Any, kwargs: Any, given: dict[str, Any], state: dict[str, Any]
    ) -> None:
        callee = self.exportable(model)
        rest = self.builder.arguments((tuple(args), *([kwargs] if kwargs else [])), given)
        self.add(f"torch.export.export({callee}, {rest})", state)

    def exportable(self, model: Any) -> str:
        if not isinstance(model, torch.nn.Module):
            raise NoExpression("a function that is not a module")
        return self.callee(model)

    def tree(self) -> ast.Module:
        return self.builder.tree()
