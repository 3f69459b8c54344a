"""Resolves a script's names and literals, without importing or calling what they name."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import torch

_IMPLIED_IMPORTS = {
    **{name: f"torch.{name}" for name in ("tensor", "device", "nn")},
    **{name: f"math.{name}" for name in ("inf", "nan")},
    **{f"math_{name}": f"math.{name}" for name in dir(math)},  # as fx prints some of them
    "_operator": "operator",
    "torchdynamo": "torch._dynamo",
    "torchinductor": "torch._inductor",
    "functorch": "torch._functorch",
}
_CONSTANTS: dict[str, Any] = {
    **{f"math.{name}": getattr(math, name) for name in ("inf", "nan", "pi", "e")},
    **{"torch.inf": math.inf, "torch.nan": math.nan, "Ellipsis": ...},
    **{
        f"torch.{name}": value
        for name, value in vars(torch).items()
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format)
    },
}


def device_named(type: Any, index: int | None = None) -> torch.device:
    """Maps a vendor's device, such as `npu`, to torch's generic name for such devices."""
    try:
        return torch.device(type) if index is None else torch.device(type, index)
    except RuntimeError:
        if re.fullmatch(r"[a-z]+(:\d+)?", str(type)):
            return torch.device("privateuseone", 0)
        raise


_BUILDERS: dict[str, Callable[..., Any]] = {
    **{"torch.device": device_named, "torch.Size": tuple, "slice": slice},
    **{"float": float, "complex": complex, "set": set, "tuple": tuple, "list": list},
}
# The operations that sympy prints in sizes.
_SIZE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Max", "max"), max),
    **dict.fromkeys(("Min", "min"), min),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("floor", "FloorToInt", "math.floor"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt", "math.ceil"), math.ceil),
    **dict.fromkeys(("TruncToInt", "math.trunc", "int"), math.trunc),
    **{"ToFloat": float, "Abs": abs, "RoundToInt": round},
}
OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and_"},
    **{ast.BitOr: "or_", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_"},
}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod, ast.FloorDiv, ast.Pow)
_LARGEST_INTEGER = 2**64


class Unreadable(Exception):
    """What is wrong with a script, and on which line."""

    def __init__(self, where: ast.AST | int, cause: str) -> None:
        super().__init__(cause)
        self.line = where if isinstance(where, int) else getattr(where, "lineno", 1)


class NotConstant(Unreadable):
    def __init__(self, expression: ast.AST) -> None:
        super().__init__(expression, f"{shown(expression)} is not a constant. Write out its value.")


class Names:
    """The script's imports and symbolic sizes."""

    def __init__(self) -> None:
        self.imports = dict(_IMPLIED_IMPORTS)
        self.symbols: dict[str, Any] = {}
        self.unbound: list[str] = []  # symbols whose values are made up

    def learn(self, statement: ast.Import | ast.ImportFrom) -> None:
        module = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            if module or alias.asname:
                first, dot, rest = (module + alias.name).partition(".")
                full = _IMPLIED_IMPORTS.get(first, first) + dot + rest
                self.imports[alias.asname or alias.name] = full

    def path(self, expression: ast.AST) -> str:
        """The full dotted name, or "" for any other kind of expression."""
        parts = []
        while isinstance(expression, ast.Attribute):
            parts.append(expression.attr)
            expression = expression.value
        if not isinstance(expression, ast.Name):
            return ""
        return ".".join([self.imports.get(expression.id, expression.id), *reversed(parts)])

    def constant(self, expression: ast.expr) -> Any:
        return self.literal(expression, self.constant)

    def literal(self, expression: ast.expr, part: Callable[[ast.expr], Any]) -> Any:
        """A constant, or a container whose members `part` reads."""
        try:
            return self._literal(expression, part)
        except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
            raise Unreadable(expression, f"{shown(expression)} has no value: {error}") from None

    def is_literal_call(self, call: ast.Call) -> bool:
        return self.path(call.func) in _BUILDERS

    def arguments(self, call: ast.Call, *names: str) -> dict[str, ast.expr]:
        """The arguments of `call` by name, where `names` are its positional parameters."""
        return dict(zip(names, call.args, strict=False)) | {
            keyword.arg or "**": keyword.value for keyword in call.keywords
        }

    def _literal(self, expression: ast.expr, part: Callable[[ast.expr], Any]) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.Tuple(items):
                return tuple(map(part, items))
            case ast.List(items):
                return list(map(part, items))
            case ast.Set(items):
                return set(map(self.constant, items))
            case ast.Dict(keys, values) if all(keys):
                return {self.constant(k): part(v) for k, v in zip(keys, values, strict=True) if k}
            case ast.Slice(lower, upper, step):
                return slice(*(bound and part(bound) for bound in (lower, upper, step)))
            case ast.Name(name) if name in self.symbols:
                return self.symbols[name]
            case ast.Name() | ast.Attribute() if self.path(expression) in _CONSTANTS:
                return _CONSTANTS[self.path(expression)]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.BinOp(left, op, right) if isinstance(op, _ARITHMETIC):
                return _computed(OPERATORS[type(op)], self._number(left), self._number(right))
            case ast.Call(function, args, keywords) if self.path(function) in _BUILDERS:
                named = {keyword.arg or "**": self.constant(keyword.value) for keyword in keywords}
                return _BUILDERS[self.path(function)](*map(part, args), **named)
            case ast.Call(function, args, []) if self.path(function) in _SIZE_FUNCTIONS:
                return _SIZE_FUNCTIONS[self.path(function)](*map(self._number, args))
        raise NotConstant(expression)

    def _number(self, expression: ast.expr) -> Any:
        value = self.constant(expression)
        if not isinstance(value, int | float | complex):
            raise NotConstant(expression)
        if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
            raise OverflowError("it needs more than 64 bits")
        return value


def _computed(name: str, left: Any, right: Any) -> Any:
    if name == "pow" and isinstance(right, int) and right > 64:
        raise OverflowError("it needs more than 64 bits")
    return getattr(operator, name)(left, right)


def shown(tree: ast.AST) -> str:
    """The start of its source, for a message."""
    try:
        text = ast.unparse(tree).partition("\n")[0]
    except ValueError:  # an integer with thousands of digits
        return "this"
    return f"`{text}`" if len(text) <= 80 else f"`{text[:77]}...`"


def is_comment(statement: ast.stmt) -> bool:
    """True also for `pass`, and for the strings in which torch comments code out."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Pass)


def listed(items: list[str], most: int = 8) -> str:
    more = f" and {len(items) - most} more" * (len(items) > most)
    return ", ".join(items[:most]) + more
