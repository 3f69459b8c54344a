"""A script's inputs: from `load_args`, from an older `args` list, or from annotations."""

import ast
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphmin_widget.case.values import DynamicInt, TensorValue
from graphmin_widget.importers import tensors
from graphmin_widget.importers.annotations import annotated_spec, annotation_text
from graphmin_widget.importers.storages import HASH, Storages
from graphmin_widget.importers.syntax import Names, Unreadable, is_comment, shown

_LAYOUT = ("size", "stride", "dtype", "device", "requires_grad")
_LISTS = ("args", "inps", "inputs", "example_inputs")
_NO_VALUE = ("const", "unsupported", "opaque", "generator")


class Inputs:
    """Collects the values in order. Tensors that share a storage get the same owner."""

    def __init__(self, names: Names, storages: Storages, folders: list[Path]) -> None:
        self._names, self._storages, self._folders = names, storages, folders
        self.values: list[Any] = []
        self.absent: list[int] = []  # the positions of objects that PyTorch cannot write
        self._buffers: dict[str, dict[str, ast.expr]] = {}
        self._variables: dict[str, Any] = {}
        # Older scripts give the values of symbols without their names, ahead of the tensors.
        self._nameless: deque[int] = deque()

    def read_load_args(self, function: ast.FunctionDef) -> None:
        reader = "".join(argument.arg for argument in function.args.args[-1:])
        for statement in function.body:
            match statement:
                # Torch's fix-up for random repeat counts.
                case ast.If(ast.Call(ast.Name("hasattr"))):
                    pass
                case _ if not (self._read_reader(statement, reader) or is_comment(statement)):
                    raise _not_an_input(statement)

    def read_top_level(self, statements: list[ast.stmt]) -> bool:
        """Reads inputs in the style of older scripts. Returns False if there are none."""
        found = [self._read_reader(s, "reader") or self._read_list(s) for s in statements]
        return any(found)

    def _read_reader(self, statement: ast.stmt, reader: str) -> bool:
        call, targets = getattr(statement, "value", None), getattr(statement, "targets", [])
        if not isinstance(call, ast.Call):
            return False
        holder, _, method = self._names.path(call.func).partition(".")
        name = "".join(getattr(target, "id", "") for target in targets)
        if holder == reader and method == "storage":
            self._buffers[name] = self._names.arguments(call, "storage_hash", "nbytes")
        elif holder == reader:
            self._read_call(method, call)
            self._variables[name] = self.values[-1]
        return holder == reader

    def _read_list(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign([ast.Name(name)], ast.List(items) | ast.Tuple(items)) if name in _LISTS:
                self.values = []
            case ast.Assign([ast.Name(name)], ast.ListComp(_, [loop])) if name in _LISTS:
                items = getattr(loop.iter, "elts", [])
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("args"), "append"), items)):
                pass
            case ast.Assign([ast.Name(name)], ast.Call() as call):
                self._variables[name] = call  # read only if it is an input
                return False
            case _:
                return False
        for item in items:
            self._read_item(item)
        return True

    def read_annotations(self, parameters: list[ast.arg]) -> None:
        for parameter in parameters:
            spec, dims = annotated_spec(parameter.annotation, self._names, bind=True)
            if spec:
                device = tensors.device_in(ast.Constant(spec.device), self._names)
                value = tensors.made_up(spec, parameter).on(device)
                self.values.append(replace(value, dynamic_dims=dims))
            elif dims:
                symbol = annotation_text(parameter.annotation).removeprefix("Sym(").rstrip(")")
                size = self._names.symbols.get(symbol, tensors.UNBOUND_SIZE)
                self.values.append(DynamicInt(size))
            else:
                raise Unreadable(
                    parameter,
                    f"nothing gives the shape of `{parameter.arg}`. The script may be cut off: "
                    "it needs its `load_args` function or its `args` list.",
                )

    def _read_item(self, item: ast.expr) -> None:
        if isinstance(item, ast.Name) and item.id in self._variables:
            if isinstance(known := self._variables[item.id], ast.Call):
                self._read_item(known)
                self._variables[item.id] = self.values[-1]
            else:
                self.values.append(known)
        elif isinstance(item, ast.Tuple | ast.List) and len(item.elts) > 2:
            self._name_symbols(item.elts[0])
            layout = dict(zip(_LAYOUT, item.elts, strict=False))
            self.values.append(tensors.strided(layout, item, self._names))
        elif value := tensors.tensor_in(item, self._names):
            self.values.append(value)
        else:
            self._read_scalar(item)

    def _read_call(self, method: str, call: ast.Call) -> None:
        if method == "tensor":
            self.values.append(self._tensor(call))
        elif method == "symint" and call.args:
            given = self._names.arguments(call).get("expr")
            self._read_scalar(call.args[0], str(self._names.constant(given)) if given else "")
        elif method in _NO_VALUE:
            self.absent += [len(self.values)] * (method != "const")
            self.values.append(None)
        else:
            raise _not_an_input(call)

    def _read_scalar(self, expression: ast.expr, symbol: str = "") -> None:
        tensors.bind_symbols([expression], self._names)
        value = self._names.constant(expression)
        if value is None and symbol:  # it depends on data, so torch knew no value
            tensors.bind_symbols([ast.Name(symbol)], self._names)
            value = self._names.symbols.get(symbol, tensors.UNBOUND_SIZE)
        if not isinstance(value, int | float | None):
            raise _not_an_input(expression)
        if type(value) is int and abs(value) >= 2**63:
            raise Unreadable(expression, "the integer needs more than 64 bits.")
        if type(value) is int and symbol:
            self._names.symbols.setdefault(symbol, value)
        elif type(value) is int and isinstance(expression, ast.Constant):
            self._nameless.append(value)
        self.values.append(DynamicInt(value) if type(value) is int else value)

    def _name_symbols(self, shape: ast.expr) -> None:
        for symbol in tensors.symbols_in([shape]):
            if symbol not in self._names.symbols and self._nameless:
                self._names.symbols[symbol] = self._nameless.popleft()

    def _tensor(self, call: ast.Call) -> TensorValue:
        given = self._names.arguments(call, "storage", "size", "stride")
        owner = getattr(given.pop("storage", None), "id", "")
        if owner not in self._buffers:
            raise Unreadable(call, "the tensor's storage is not defined. A line may be missing.")
        storage = self._buffers[owner]
        given |= {"size": given["shape"]} if "shape" in given else {}
        given |= {"device": storage["device"]} if "device" in storage else {}
        self._name_symbols(given.get("size", call))
        value = tensors.strided(given, call, self._names)

        def holds(flag: str) -> bool:
            return flag in given and bool(self._names.constant(given[flag]))

        value = replace(
            value,
            owner=owner,
            role="activation" if value.spec.requires_grad and not holds("is_leaf") else "plain",
            flags=tuple(filter(holds, ("conj", "neg"))),
        )
        return self._stored(value, storage.get("storage_hash"))

    def _stored(self, value: TensorValue, given: ast.expr | None) -> TensorValue:
        if given is None or (name := self._names.constant(given)) is None:
            return value
        if not isinstance(name, str) or not HASH.fullmatch(name):
            raise Unreadable(given, f"{shown(given)} is not the hash of a storage. Write None.")
        blob, width = self._storages.read(name, self._folders), value.spec.dtype.itemsize
        fits = blob and blob.nbytes >= value.storage_numel * width and not blob.nbytes % width
        return replace(value, content=blob) if blob and fits else value


def _not_an_input(code: ast.AST) -> Unreadable:
    return Unreadable(code, f"{shown(code)} does not describe an input. Remove it.")
