"""Puts the user's own functions into a script: as source, as an import, or as a TODO."""

import ast
import inspect
import sys
import types
from typing import Any

from graphmin_widget._torch import name_tables, triton_kernels
from graphmin_widget._torch.custom_ops import CustomOp
from graphmin_widget.case import syntax_names
from graphmin_widget.case.literals import Printer, identifier, quoted
from graphmin_widget.runtime.user_source import definition_of, importable, is_library, public_home

_PACKAGE = __name__.partition(".")[0]


class _CannotEmbed(Exception):
    pass


class UserCode:
    def __init__(self, imports: set[str]) -> None:
        self.blocks: list[str] = []
        self.missing: list[str] = []
        self._imports = imports
        self._bound: dict[str, Any] = {}

    @property
    def names(self) -> set[str]:
        return set(self._bound)

    def bind(self, name: str, value: Any) -> None:
        """Adds the code that defines `name` as `value`."""
        if self._tried(lambda: self._embed(name, value)):
            return
        if statement := _import_of(name, value):
            self.blocks.append(statement)
        else:
            self._leave_todo(name)

    def define(self, op: CustomOp) -> None:
        if op.implementation and self._tried(lambda: self._embed_operator(op)):
            return
        if op.module:
            self.blocks.append(f"import {op.module}  # defines {op.name}")
        else:
            self._leave_todo(op.name)

    def _leave_todo(self, name: str) -> None:
        self.missing.append(name)
        self.blocks.append(
            f"# TODO: define {name} here. It is your own code, and could not be copied."
        )

    def _tried(self, embed: Any) -> bool:
        blocks, bound = list(self.blocks), dict(self._bound)
        try:
            embed()
        except (_CannotEmbed, OSError, TypeError, SyntaxError, ValueError):
            self.blocks, self._bound = blocks, bound
            return False
        return True

    def _embed_operator(self, op: CustomOp) -> None:
        made = identifier(op.name.replace("::", "_"))
        names = {}
        for role in ("implementation", "fake", "setup_context", "backward"):
            if function := getattr(op, role):
                names[role] = f"{made}_{role}"
                self._embed_source(names[role], function, rename=True)
        keywords: dict[str, Any] = {"mutates_args": op.written, "schema": op.schema}
        keywords |= {"device_types": op.device_types} if op.device_types else {}
        arguments = (
            f"{quoted(op.name)}, {names['implementation']}, {Printer().arguments((), keywords)}"
        )
        lines = [f"{made} = torch.library.{op.maker}(\n    {arguments}\n)"]
        for device, kernel in op.kernels:
            self._embed_source(name := f"{made}_{identifier(device or 'any')}", kernel, rename=True)
            lines.append(f"{made}.register_kernel({Printer()(device)}, {name})")
        if op.fake:
            lines.append(f"{made}.register_fake({names['fake']})")
        if op.backward:
            context = names.get("setup_context")
            lines.append(f"{made}.register_autograd({names['backward']}, setup_context={context})")
        self.blocks.append("\n".join(lines))

    def _embed(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise _CannotEmbed
            return
        self._bound[name] = value
        home = (
            value.__name__
            if isinstance(value, types.ModuleType)
            else getattr(value, "__module__", "")
        )
        if str(home).partition(".")[0] == _PACKAGE and not is_example(value):
            raise _CannotEmbed
        if isinstance(value, types.ModuleType):
            if importable(value) != home:
                self.blocks.append(f"{name} = {home}")
            elif home == name:
                self._imports.add(name)
            else:
                self.blocks.append(f"import {home} as {name}")
        elif triton_kernels.is_kernel(value):
            self._embed_kernel(name, value)
        elif op_name := name_tables.custom_op_name(value):
            operator = f"torch.ops.{op_name.replace('::', '.')}"
            self.blocks.append(f"def {name}(*args):\n    return {operator}(*args)")
        elif triton_kernels.as_source(value):
            self._imports.add("triton")
            self.blocks.append(f"{name} = {triton_kernels.as_source(value)}")
        elif is_library(home) and (statement := _import_of(name, value)):
            self.blocks.append(statement)
        elif isinstance(value, types.FunctionType | type):
            self._embed_source(name, value, rename=False)
        else:
            printer = Printer()
            text = printer(value)
            for inner, held in printer.foreign.items():
                if held is value:
                    raise _CannotEmbed
                self._embed(inner, held)
            self._imports.update(printer.imports)
            self.blocks.append(f"{name} = {text}")

    def _embed_kernel(self, name: str, kernel: Any) -> None:
        function, decorators = triton_kernels.taken_apart(kernel)
        printer = Printer()
        printer.taken |= {name, *self._bound}
        lines = [f"@triton.{kind}({printer.arguments((), given)})" for kind, given in decorators]
        for inner, held in printer.foreign.items():
            self._embed(inner, held)
        self._embed_source(name, function, rename=True)
        self._imports.update({"triton", *printer.imports})
        self.blocks[-1] = "\n".join([*lines, self.blocks[-1]])

    def _embed_source(self, name: str, value: Any, rename: bool) -> None:
        """`rename` also drops decorators, for functions that the caller registers itself."""
        tree = definition_of(value)
        if isinstance(tree, ast.FunctionDef) and (rename or _only_registers(tree)):
            tree.decorator_list = []
            tree.name = name if rename else tree.name
        own_name = getattr(tree, "name", None)
        scope = _scope_of(value)
        for free in _free_names(tree):
            if free in scope and free != own_name:
                self._embed(free, scope[free])
        text = ast.unparse(tree)
        if own_name != name:
            text = f"{text}\n\n\n{name} = {own_name}" if own_name else f"{name} = {text}"
        self.blocks.append(text)


def is_example(value: Any) -> bool:
    """An example's backend is copied as a user's would be, and is known to need only torch."""
    return str(getattr(value, "__module__", "")).startswith(f"{_PACKAGE}.examples.")


def _only_registers(tree: ast.FunctionDef) -> bool:
    return all("register_backend" in ast.unparse(decorator) for decorator in tree.decorator_list)


def _scope_of(value: Any) -> dict[str, Any]:
    members = vars(value).values() if isinstance(value, type) else [inspect.unwrap(value)]
    scope: dict[str, Any] = {}
    for function in (getattr(member, "__func__", member) for member in members):
        if isinstance(function, types.FunctionType):
            scope |= function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    return scope


def _free_names(tree: ast.AST) -> list[str]:
    if any(isinstance(part, ast.Nonlocal | ast.Global) for part in ast.walk(tree)):
        raise _CannotEmbed
    return syntax_names.free(tree)


def _import_of(name: str, value: Any) -> str | None:
    module, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if (
        module in (None, "__main__")
        or getattr(sys.modules.get(module), own_name, None) is not value
    ):
        return None
    return (
        f"from {public_home(value) if hasattr(value, '__qualname__') else module} import {own_name}"
        + (f" as {name}" if name != own_name else "")
    )
