"""The compiler config that a script sets."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphmin_widget._torch import config
from graphmin_widget.importers.syntax import Names, NotConstant, Unreadable, listed, shown
from graphmin_widget.runtime.global_state import SWITCHES
from graphmin_widget.storage.allowlist import is_setting, objection_to_setting

# PyTorch writes these into every script. They control only logging and output paths.
_ABOUT_DEBUGGING = re.compile(
    r"trace\..*|repro_.*|(.*\.)?debug(_dir(_root)?|_partitioner|_graphs|_joint)?|base_dir|verbose"
    r"|log_\w+|\w*_logg(ing|er)_\w+|generate_intermediate_hooks|compile_threads|\w*cache_dir"
    r"|aot_inductor\.(dump_aoti_minifier|repro_level|output_path|serialized_(in|out)_spec)"
)
_SWITCHES = {
    re.split(r"[ (]", switch.source)[0]: name
    for name, switch in SWITCHES.items()
    if not switch.block and name != "threads"
}
_ONLY_THAT_MACHINE = re.compile(r"_TORCH\w+_PTR|TORCH_COMPILE_DEBUG")


@dataclass
class ScriptConfig:
    names: Names
    entries: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    forward_only: bool = False
    _unknown: list[str] = field(default_factory=list)
    _left_out: list[str] = field(default_factory=list)
    _is_pickled: bool = False

    def read(self, statement: ast.stmt) -> bool:
        """False if the statement is not about config, a switch or the environment."""
        match statement:
            case ast.Assign([ast.Subscript(table, key)]) if self.names.path(table) == "os.environ":
                name = str(getattr(key, "value", "os.environ"))
                self._left_out += [name] * (not _ONLY_THAT_MACHINE.fullmatch(name))
            case ast.Assign([target], value) if is_setting(path := self.names.path(target)):
                self.set(path, value)
            case ast.Expr(ast.Call(ast.Attribute(_, "load_config"))):
                self._is_pickled = True
            case (
                ast.Assign([ast.Subscript(table)])
                | ast.AugAssign(table)
                | ast.Expr(ast.Call(table))
            ) if is_setting(self.names.path(table)):
                cause = f"{shown(statement)} does not give one setting a constant. Remove the line."
                raise Unreadable(statement, cause)
            case ast.Assign([target], value) | ast.Expr(ast.Call(target, [value])) if (
                switch := _SWITCHES.get(self.names.path(target))
            ):
                self.state[switch] = self._value(self.names.path(target), value)
            case _:
                return False
        return True

    def set(self, path: str, expression: ast.expr) -> None:
        _, key = config.split(path)
        if not config.is_known(path):
            self._unknown.append(path)
            return
        if _ABOUT_DEBUGGING.fullmatch(key):
            is_on = "_logg" in key or self._value(path, expression)  # those list functions
            self.forward_only |= key == "repro_forward_only" and bool(is_on)
            self._left_out.append(key)
            return
        value = self._value(path, expression)
        if objection := objection_to_setting(path, value):
            raise Unreadable(expression, f"{objection}. Remove the line.")
        self.entries[path] = value
        if config.is_default(path, value):
            del self.entries[path]

    def notes(self) -> Iterator[str]:
        if self._unknown:
            yield f"This torch has no such config, so it is left out: {', '.join(self._unknown)}."
        if left_out := listed(self._left_out):
            yield f"Environment variables and debugging settings are left out: {left_out}."
        if self._is_pickled:
            yield "The script's config is a pickle, which is never loaded. The defaults are used."

    def _value(self, path: str, expression: ast.expr) -> Any:
        try:
            return self.names.constant(expression)
        except NotConstant:
            cause = f"{path} is set to {shown(expression)}, and a file may not name a callable."
            raise Unreadable(expression, f"{cause} Remove the line.") from None
