"""Writes the Python that rebuilds live objects, with the user's functions and classes in it.

An object is rebuilt member by member, so that each member is a statement which can be removed.
"""

import ast
import builtins
import collections
import contextlib
import dataclasses
import enum
import functools
import inspect
import re
import sys
import types
from typing import Any

import numpy as np
import torch

from graphmin_widget._torch import compiled, export_specs, layer_state
from graphmin_widget.case import export_dims, statements, syntax_names
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import fresh_name
from graphmin_widget.case.literals import Printer, identifier, is_plain_name, quoted
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.values import ExportDim
from graphmin_widget.runtime import stand_ins
from graphmin_widget.runtime.stand_ins import NoExpression
from graphmin_widget.runtime.user_source import definition_of, importable, is_library, public_home

_DEEPEST = 12
_COMPILES = re.compile(r"torch\.compile\b")
_NOT_STATE = vars(torch.nn.Module()).keys()
_MODULE_LISTS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)
_TORCH_OR_STANDARD = {"torch", *sys.stdlib_module_names}
_CONTAINERS = (collections.OrderedDict, dict, set, list)


class SourceBuilder:
    def __init__(self, opened: Any = None) -> None:
        """`opened` is a library's function whose source is wanted too."""
        self.lines: list[str] = []
        self.places: dict[str, str] = {}  # where each copied statement came from, by its text
        self._opened, self._imports = opened, {"import torch": None}
        self._names: dict[int, tuple[str, Any]] = {}  # holding a value keeps its id from reuse
        self._globals: dict[str, Any] = {"torch": torch}
        self._taken, self._depth = {"torch", *dir(builtins)}, 0

    def tree(self) -> ast.Module:
        return ast.parse("\n".join([*self._imports, *self.lines]))

    @property
    def mutable_globals(self) -> dict[str, Any]:
        return {n: v for n, v in self._globals.items() if not callable(v) and id(v) in self._names}

    def name_of(self, value: Any) -> str:
        """The name that the value has been given, or ""."""
        return self._names.get(id(value), ("",))[0]

    def variable(self, value: Any, wanted: str) -> str:
        """A name for the value, unless it is a constant."""
        text = self.expression(value, wanted)
        if is_plain_name(text) or isinstance(value, CONSTANT_TYPES):
            return text
        return self.assigned(value, wanted, text)

    def assigned(self, value: Any, wanted: str, text: str) -> str:
        name = self._name(value, wanted)
        self.lines.append(f"{name} = {text}")
        return name

    def expression(self, value: Any, wanted: str) -> str:
        if name := self.name_of(value):
            return name
        if self._depth > _DEEPEST or len(self.lines) > statements.MOST_STATEMENTS:
            raise NoExpression("more objects than a script can hold")
        self._depth += 1
        try:
            if type(value) in (list, tuple, set, dict):
                return stand_ins.container(value, lambda member: self.expression(member, wanted))
            return stand_ins.expression(value, lambda other: self._object(other, wanted))
        except (OSError, TypeError, SyntaxError) as error:
            name = getattr(value, "__name__", wanted)
            raise NoExpression(f"{name}, which has no source") from error
        finally:
            self._depth -= 1

    def _name(self, value: Any, wanted: str) -> str:
        is_reserved = self._globals.get(wanted) is value
        name = wanted if is_reserved else fresh_name(identifier(wanted.strip("_")), self._taken)
        self._names[id(value)] = name, value
        return name

    def _object(self, value: Any, wanted: str) -> str:
        kind = type(value)
        if isinstance(value, types.ModuleType):
            self._imports[f"import {importable(value)}"] = None
            return value.__name__
        if kind.__name__ == "OptimizedModule" or compiled.is_compiled(value):
            inner, keywords = compiled.unwrap(value)
            return self.compile_call(self.expression(inner, wanted), keywords or {})
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        if isinstance(value, types.MethodType):
            function, owner = (self.expression(v, wanted) for v in (value.__func__, value.__self__))
            return f"{function}.__get__({owner})"
        if isinstance(value, enum.Enum):
            return f"{self.expression(kind, '')}.{value.name}"
        if isinstance(value, functools.partial):
            args = self.arguments((value.func, *value.args), value.keywords)
            return f"{self.expression(functools.partial, '')}({args})"
        if isinstance(value, np.ndarray | np.generic):
            return f"({self.expression(torch.tensor(value), wanted)}).numpy()"
        if kind.__module__ == "torch.export.dynamic_shapes":
            fields = export_specs.fields_of(value)
            return export_dims.source_of(ExportDim(0, 0, **fields)) if fields else "None"
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return f"{self.expression(kind, '')}({self.arguments(tuple(value), {})})"
        if callable(value) and not Function.of(value).foreign:
            printer = Printer()
            text = printer(Function.of(value))
            self._imports |= dict.fromkeys(f"import {module}" for module in printer.imports)
            return text
        if kind is object:
            return self.assigned(value, wanted, "object()")
        return self._layer(value, wanted) or self._rebuilt(value, wanted)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        parts = [self.expression(arg, "argument") for arg in args]
        parts += [f"{key}={self.expression(value, key)}" for key, value in kwargs.items()]
        return ", ".join(parts)

    def compile_call(self, function: str, keywords: dict[str, Any]) -> str:
        given = {k: v for k, v in keywords.items() if v or (k == "dynamic" and v is False)}
        return f"torch.compile({', '.join(filter(None, [function, self.arguments((), given)]))})"

    def _layer(self, value: Any, wanted: str) -> str | None:
        kind = type(value)
        if kind in _MODULE_LISTS:
            children = {k: self.expression(m, f"{wanted}_{k}") for k, m in value.named_children()}
            given = ", ".join(children.values())
            if kind is torch.nn.ModuleDict:
                given = "{" + ", ".join(f"{quoted(k)}: {v}" for k, v in children.items()) + "}"
            given = f"[{given}]" if kind is torch.nn.ModuleList else given
            return f"torch.nn.{kind.__name__}({given})"
        is_patched = "forward" in getattr(value, "__dict__", ())
        if is_patched or not (text := layer_state.constructor(value)):
            return None
        for weight in list(value.parameters())[:1]:
            if (weight.dtype, weight.is_cpu) != (torch.float32, True):
                text += f'.to("{weight.device}", {weight.dtype})'
        return text + ("" if value.training else ".eval()")

    def _rebuilt(self, value: Any, wanted: str) -> str:
        kind, is_module = type(value), isinstance(value, torch.nn.Module)
        base = next((each for each in _CONTAINERS if isinstance(value, each)), None)
        is_native = kind.__new__ is not object.__new__ or not hasattr(value, "__dict__")
        is_torchs = kind.__module__.partition(".")[0] in _TORCH_OR_STANDARD
        if not (base or is_module or kind is types.SimpleNamespace) and (is_native or is_torchs):
            raise NoExpression(f"a {kind.__name__}")
        made = self.expression(kind, "")
        if base:
            plain: Any = base  # its methods, since the subclass's own may hide members
            is_mapping = issubclass(base, dict)
            members = dict(plain.items(value)) if is_mapping else plain(plain.__iter__(value))
            items = self.expression(members, wanted)
            if kind is base:
                return self.assigned(value, wanted, f"{made}({items})")
        name = self.assigned(value, wanted, f"{made}.__new__({made})")
        state = dict(getattr(value, "__dict__", {}))
        if base:
            fill = "extend" if base is list else "update"
            self.lines.append(f"{self.expression(base, '')}.{fill}({name}, {items})")
        if is_module:
            self.lines.append(f"torch.nn.Module.__init__({name})")
            state = {key: held for key, held in state.items() if key not in _NOT_STATE}
            state |= layer_state.own_members(value)
            if not value.training:
                state["training"] = False
        for key, held in state.items():
            with contextlib.suppress(NoExpression):  # most members are never read
                self.lines.append(self._setting(value, name, key, self.expression(held, key)))
        return name

    @staticmethod
    def _setting(holder: Any, name: str, key: str, text: str) -> str:
        is_module = isinstance(holder, torch.nn.Module)
        if is_module and key in layer_state.buffer_names(holder):
            return f"{name}.register_buffer({quoted(key)}, {text})"
        is_plain = is_module or type(holder).__setattr__ is object.__setattr__
        is_property = isinstance(getattr(type(holder), key, None), property)
        if is_plain and is_plain_name(key) and not is_property:
            return f"{name}.{key} = {text}"
        setter = "setattr" if is_plain and key.isdigit() else "object.__setattr__"
        return f"{setter}({name}, {quoted(key)}, {text})"

    # Functions and classes.

    def _definition(self, value: Any) -> str:
        is_class = isinstance(value, type)
        own = map(_functions_in, vars(value).values()) if is_class else [[inspect.unwrap(value)]]
        is_opened = any(self._opened is function for group in own for function in group)
        if is_library(value.__module__) and not is_opened and (text := self._imported(value)):
            return text
        if value.__name__ == "<lambda>":
            return f"({ast.unparse(self._copied(value))})"
        is_free = self._globals.get(value.__name__, value) is value
        if is_free:
            self._globals[value.__name__] = value
            self._taken.add(value.__name__)
        name = self._name(value, value.__name__)
        self.lines.append(self._class(value, name) if is_class else self._function(value, name))
        return name

    def _imported(self, value: Any) -> str | None:
        module, path = value.__module__, value.__qualname__.split(".")
        home: Any = sys.modules.get(module)
        if functools.reduce(lambda at, key: getattr(at, key, None), path, home) is not value:
            return None
        if module == "builtins":
            return value.__name__
        module = public_home(value)
        if module in ("torch", "torch.nn", "torch.optim"):
            return ".".join([module, *path])
        if not (function := Function.of(value)).foreign and function.path.count(".") < 4:
            module, path = function.path.rpartition(".")[0], [function.label]
        is_taken = self._globals.get(path[0], value) is not value
        if is_taken or module.partition(".")[0] in _TORCH_OR_STANDARD:
            self._imports[f"import {module}"] = None
            return ".".join([module, *path])
        self._imports[f"from {module} import {path[0]}"] = None
        self._taken.add(path[0])
        self._names[id(value)] = (text := ".".join(path)), value
        for key, member in vars(value).items() if isinstance(value, type) else ():
            if inspect.isfunction(member) and not is_library(member.__globals__.get("__name__")):
                self.lines.append(f"{text}.{key} = {self.expression(member, key)}")  # a patch
        return text

    def _function(self, function: Any, name: str) -> str:
        tree = self._copied(function)
        tree.name = name
        return ast.unparse(tree)

    def _copied(self, function: Any) -> Any:
        """The function's syntax. What it reads from outside is defined first."""
        function = inspect.unwrap(function)
        tree, code = definition_of(function), function.__code__
        is_lambda = isinstance(tree, ast.Lambda)
        if not is_lambda:
            kept = [d for d in tree.decorator_list if not _COMPILES.match(ast.unparse(d))]
            is_bare = function is self._opened and is_library(function.__module__)
            tree.decorator_list, tree.returns = [] if is_bare else kept, None
        for part in ast.walk(tree):
            if isinstance(part, ast.arg):
                part.annotation = None
            elif isinstance(part, ast.Nonlocal) and set(part.names) <= set(code.co_freevars):
                part.__class__ = ast.Global  # type: ignore[assignment]
        for _, text, part in () if is_lambda else statements.flattened(ast.Module([tree], [])):
            self.places.setdefault(text, f"{code.co_filename}:{getattr(part, 'lineno', 0)}")
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # the variable has not been set
                cells[name] = cell.cell_contents
        for name in syntax_names.free(tree):
            if name in cells:
                self._bind(name, cells[name], "")
            elif name in (scope := function.__globals__):
                self._bind(name, scope[name], scope.get("__name__", ""))
        return tree

    def _bind(self, name: str, value: Any, home: str) -> None:
        if name in self._globals:
            if self._globals[name] is not value and not isinstance(value, type):
                raise NoExpression(f"two different globals named {name}")
            return
        if name in self._taken and self.name_of(value) != name:
            self._move_aside(name)
        self._globals[name] = value
        self._taken.add(name)
        if isinstance(value, types.ModuleType) and importable(value) != value.__name__:
            self.lines.append(f"{name} = {self.expression(value, name)}")
        elif isinstance(value, types.ModuleType):
            alias = "" if value.__name__ == name else f" as {name}"
            self._imports[f"import {value.__name__}{alias}"] = None
        elif (
            home
            and is_library(home)
            and id(value) not in self._names
            and is_library(getattr(value, "__module__", home))
        ):
            self._imports[f"from {home} import {name}"] = None
        elif (text := self.expression(value, name)) != name:
            self.lines.append(f"{name} = {text}")
            if not isinstance(value, CONSTANT_TYPES):
                self._names.setdefault(id(value), (name, value))

    def _move_aside(self, name: str) -> None:
        """A variable of ours has the name that a function needs for its global."""
        for key, (old, value) in self._names.items():
            if old == name:
                self._names[key] = (new := fresh_name(name, self._taken)), value
                self.lines.append(f"{new} = {name}")

    def _class(self, kind: type, name: str) -> str:
        if issubclass(kind, enum.Enum):
            members = self.expression({member.name: member.value for member in kind}, name)
            return f"{name} = {self.expression(kind.__bases__[-1], '')}({quoted(name)}, {members})"
        if issubclass(kind, tuple) and "_fields" in vars(kind):
            maker = self.expression(collections.namedtuple, "")
            return f"{name} = {maker}({quoted(name)}, {list(vars(kind)['_fields'])})"
        bases = [self.expression(base, "") for base in kind.__bases__ if base is not object]
        lines, body = [f"class {name}({', '.join(bases)}):"], ["pass"]
        if "__dataclass_fields__" in vars(kind):
            lines.insert(0, f"@{self.expression(dataclasses.dataclass, '')}")
            body += [f"{field.name}: object" for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
        for key, member in self._members(kind).items():
            with contextlib.suppress(NoExpression, OSError):  # generated methods have no source
                if functions := _functions_in(member):
                    body += [self._function(function, key) for function in functions]
                elif not key.startswith("_"):
                    body.append(f"{key} = {self.expression(member, key)}")
        return "\n".join([*lines, *(f"    {line}" for text in body for line in text.split("\n"))])

    def _members(self, kind: type) -> dict[str, Any]:
        """Of a library's class, only what the opened function leads to."""
        members = dict(vars(kind))
        if not is_library(kind.__module__):
            return members
        wanted = [key for key, member in members.items() if self._opened in _functions_in(member)]
        for key in wanted:
            names = (name for f in _functions_in(members[key]) for name in f.__code__.co_names)
            wanted += [name for name in names if name in members and name not in wanted]
        return {key: members[key] for key in wanted}


def _functions_in(member: Any) -> list[Any]:
    is_property = isinstance(member, property)
    inner = [member.fget, member.fset] if is_property else [getattr(member, "__func__", member)]
    return [inspect.unwrap(each) for each in inner if isinstance(each, types.FunctionType)]
