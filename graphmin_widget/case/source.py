"""Prints a graph as a Python function. Workers compile this text, and repro scripts contain it."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget.case import modes, numpy_calls, statements
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref, fresh_name
from graphmin_widget.case.higher_order_ops import REGION, WRITERS
from graphmin_widget.case.literals import Printer, identifier, is_plain_name
from graphmin_widget.case.operators import AUGMENTED, BINARY, UNARY

_INDENT = "    "
_MODULE = torch.nn.Module()
CHECKPOINT = "torch.ops.higher_order.tag_activation_checkpoint"
AUTOGRAD_FUNCTION = "torch.ops.higher_order.autograd_function_apply"
_DATA = "torch._C._autograd._get_data_attr"  # Dynamo emits it for `x.data` but cannot trace it

# The operator itself takes only an fx graph, and the public function takes any.
_PUBLIC = {CHECKPOINT: Function("torch.utils.checkpoint.checkpoint")}
_AUTOGRAD_CLASS = """\
class {name}(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *args):
        outputs, ctx.kept = {forward}(*args){marks}
        return outputs

    @staticmethod
    def backward(ctx, *grads):
        return {backward}(*grads, *ctx.kept)
"""
_MARKS = {"dirty_idx": "mark_dirty", "non_differentiable_idx": "mark_non_differentiable"}

Line = tuple[str, str | None]  # text, and the node that it belongs to


@dataclass(frozen=True)
class FunctionSource:
    text: str  # defines `fn`
    lines: dict[int, str]  # line number to node name
    parameters: dict[str, Node]  # placeholders, then attributes, by the name that `fn` gives them
    printer: Printer


@functools.singledispatch
def function_source(graph: Graph, types: dict[str, str] | None = None) -> FunctionSource:
    """`types` annotates parameters, by node name."""
    printer, helpers = Printer(), list[Line]()
    writer = _Writer(graph, printer, helpers)
    body = writer.function("fn", types or {}, top=True)
    return source_of_lines([*helpers, *body], writer.parameters, printer)


@function_source.register
def _of_statements(graph: statements.Statements, types: None = None) -> FunctionSource:
    return source_of_lines(statements.lines_of(graph.nodes), {}, Printer())


def module_source(graph: Graph, held: Mapping[str, str]) -> tuple[FunctionSource, str]:
    """Prints the graph as a module, and returns that with the name of its class.

    `held` gives the role of each input that the module holds. It takes those in `__init__`.
    """
    printer, helpers = Printer(), list[Line]()
    writer = _Writer(graph, printer, helpers)
    kind, state = fresh_name("Model", printer.taken), writer.hold(held)
    header, *body = writer.function("forward", {}, top=True)
    passed = [name for name in writer.parameters if name not in state]
    making = [f"def __init__({', '.join(['self', *state])}):", f"{_INDENT}super().__init__()"]
    for name, role in state.items():
        kept = (
            f'self.register_buffer("{name}", {name})'
            if role == "buffer"
            else f"self.{name} = {name}"
        )
        making.append(_INDENT + kept)
    members: list[Line] = [(text, None) for text in [*making, ""] if state]
    members += [(f"def forward({', '.join(['self', *passed])}):", header[1]), *body]
    indented = [(text and _INDENT + text, node) for text, node in members]
    return source_of_lines(
        [*helpers, (f"class {kind}(torch.nn.Module):", None), *indented], writer.parameters, printer
    ), kind


def source_of_lines(
    lines: list[Line], parameters: dict[str, Node], printer: Printer
) -> FunctionSource:
    return FunctionSource(
        "".join(f"{text}\n" for text, _ in lines),
        {number: name for number, (_, name) in enumerate(lines, 1) if name},
        parameters,
        printer,
    )


class _Writer:
    def __init__(self, graph: Graph, printer: Printer, helpers: list[Line]) -> None:
        self._graph, self._print, self._helpers = graph, printer, helpers
        self._names = {
            # Dynamo fails on a global that has the name which it would give to a subgraph.
            n.name: fresh_name(identifier(f"{n.name}_fn" if n.subgraph else n.name), printer.taken)
            for n in graph.nodes
        }
        self._outputs = set(graph.outputs)
        self._modules: dict[str, str] = {}
        self._wrappers: dict[str, str] = {}
        self._regions: dict[tuple[str, str], str] = {}
        self.parameters = {self._names[name]: graph[name] for name in graph.placeholders}

    def hold(self, roles: Mapping[str, str]) -> dict[str, str]:
        """Makes these inputs attributes of `self`. Returns their roles, by their new names."""
        held = {}
        for text, node in list(self.parameters.items()):
            if node.name in roles:
                # A module already has members such as `training` and `type`.
                name = fresh_name(f"{text}_", self._print.taken) if hasattr(_MODULE, text) else text
                self.parameters = {name if k == text else k: v for k, v in self.parameters.items()}
                self._names[node.name], held[name] = f"self.{name}", roles[node.name]
        return held

    def function(self, name: str, types: dict[str, str], top: bool = False) -> list[Line]:
        for node in self._graph.nodes:
            if node.op in ("get_attr", "call_module"):
                self._bind_attribute(node, top)
        parameters = (
            f"{text}: {types[node.name]}" if node.name in types else text
            for text, node in self.parameters.items()
        )
        lines: list[Line] = [(f"def {name}({', '.join(parameters)}):", None)]
        calls = (node for node in self._graph.nodes if node.is_call)
        for blocks, nodes in itertools.groupby(calls, lambda node: node.modes):
            if blocks:
                managers = (self._call(*modes.as_call(mode)) for mode in blocks)
                lines.append((f"{_INDENT}with {', '.join(managers)}:", None))
            indent = _INDENT * (2 if blocks else 1)
            lines += [(indent + text, n.name) for n in nodes for text in self._statements(n)]
        returns = self._graph.returns
        text = self._value(returns)
        if isinstance(returns, tuple) and len(returns) > 1:
            text = text[1:-1]
        return [*lines, (f"{_INDENT}return {text}", None)]

    def _bind_attribute(self, node: Node, top: bool) -> None:
        if node.subgraph:
            self._define(node, node.subgraph)
            return
        if node.op == "get_attr":
            name = self._names[node.name]
        elif node.target in self._modules:
            return
        else:
            wanted = identifier(f"{node.target}_module")
            name = self._modules[node.target] = fresh_name(wanted, self._print.taken)
        if top:
            self.parameters[name] = node
        else:  # a subgraph's signature is fixed by the operator that calls it
            self._print.foreign[name] = node.attribute

    def _define(self, node: Node, subgraph: Graph) -> None:
        name, lines = self._names[node.name], list[Line]()
        if any(self._graph[user].path == REGION for user in self._graph.users[node.name]):
            # Dynamo inlines a region that is called only once, so equal ones must be one function.
            key = node.target, function_source(subgraph).text
            self._names[node.name] = self._regions.setdefault(key, name)
            if self._names[node.name] != name:
                return
            lines.append(("@torch.compiler.nested_compile_region", None))
        lines += _Writer(subgraph, self._print, self._helpers).function(name, {})
        self._helpers += [*((text, node.name) for text, _ in lines), ("", None), ("", None)]

    def _statements(self, node: Node) -> list[str]:
        name = self._names[node.name]
        used = bool(self._graph.users[node.name]) or node.name in self._outputs
        function = node.path.removeprefix("operator.")
        if write := WRITERS.get(node.path):
            return write(node, name, self._value)
        if function == "setitem":
            target, index, value = node.args
            statement = f"{self._operand(target)}[{self._index(index)}] = {self._value(value)}"
            return [statement, f"{name} = None"] if used else [statement]
        if function in AUGMENTED:
            left, right = map(self._value, node.args)
            return [f"{name} = {left}", f"{name} {BINARY[AUGMENTED[function]]}= {right}"]
        return [f"{name} = {self._expression(node)}" if used else self._expression(node)]

    def _expression(self, node: Node) -> str:
        args, function = node.args, node.path.removeprefix("operator.")
        if node.op == "call_method":
            arguments = self._print.arguments(args[1:], node.kwargs, self._ref)
            return f"{self._member(args[0], node.target)}({arguments})"
        if node.op == "call_module":
            arguments = self._print.arguments(args, node.kwargs, self._ref_or_named_tuple)
            return f"{self._modules[node.target]}({arguments})"
        if function in BINARY:
            return f"{self._operand(args[0])} {BINARY[function]} {self._operand(args[1])}"
        if function in UNARY:
            return UNARY[function] + self._operand(args[0])
        if function == "getitem":
            return f"{self._operand(args[0])}[{self._index(args[1])}]"
        if node.path == "builtins.getattr" and len(args) == 2:
            return self._member(*args)
        if node.path == _DATA:
            return self._member(args[0], "data")
        if wrapper := numpy_calls.numpy_wrapper(node.target, self._print):
            arguments = self._print.arguments(args, node.kwargs, self._ref)
            return f"{self._numpy_helper(node, wrapper)}({arguments})"
        if node.path == AUTOGRAD_FUNCTION:
            arguments = self._print.arguments(args[2:], {}, self._ref)
            return f"{self._autograd_class(node)}.apply({arguments})"
        return self._call(_PUBLIC.get(node.path, node.target), args, node.kwargs)

    def _autograd_class(self, node: Node) -> str:
        name = fresh_name("Function", self._print.taken)
        forward, backward = map(self._value, node.args[:2])
        marks = "".join(
            f"\n{_INDENT * 2}ctx.{method}({self._marked_outputs(node, node.kwargs[key])})"
            for key, method in _MARKS.items()
            if node.kwargs.get(key)
        )
        text = _AUTOGRAD_CLASS.format(name=name, forward=forward, backward=backward, marks=marks)
        self._add_helper(text, node)
        return name

    def _marked_outputs(self, node: Node, places: list[int]) -> str:
        forward = self._graph[node.operands[0]].subgraph
        if forward and isinstance(forward.returns[0], Ref):
            return "outputs"
        return ", ".join(f"outputs[{self._value(place)}]" for place in places)

    def _numpy_helper(self, node: Node, wrapper: str) -> str:
        if wrapper not in self._wrappers:
            wanted = identifier(f"numpy_{node.operator.removeprefix('wrapped_')}")
            name = self._wrappers[wrapper] = fresh_name(wanted, self._print.taken)
            self._add_helper(numpy_calls.HELPER.format(name=name, wrapper=wrapper), node)
        return self._wrappers[wrapper]

    def _add_helper(self, text: str, node: Node) -> None:
        self._helpers += [(line, node.name) for line in [*text.splitlines(), "", ""]]

    def _call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        special = self._ref_or_named_tuple if function.foreign else self._ref
        return f"{self._print(function)}({self._print.arguments(args, kwargs, special)})"

    def _member(self, holder: Any, name: str) -> str:
        if is_plain_name(name):
            text = self._operand(holder)
            return f"({text}).{name}" if text.isdigit() else f"{text}.{name}"
        return f"getattr({self._value(holder)}, {self._value(name)})"

    def _index(self, index: Any) -> str:
        if isinstance(index, slice):
            bounds = [index.start, index.stop]
            if index.step is not None:
                bounds.append(index.step)
            return ":".join("" if bound is None else self._value(bound) for bound in bounds)
        if type(index) is tuple and len(index) > 1:
            return ", ".join(self._value(i) if type(i) is tuple else self._index(i) for i in index)
        return self._value(index)

    def _operand(self, value: Any) -> str:
        text = self._value(value)
        return f"({text})" if text.startswith("-") else text

    def _value(self, value: Any) -> str:
        return self._print(value, self._ref)

    def _ref(self, value: Any) -> str | None:
        return self._names[value.name] if isinstance(value, Ref) else None

    def _ref_or_named_tuple(self, value: Any) -> str | None:
        """Keeps named tuples for the user's own functions, which may read fields by name."""
        if not (isinstance(value, tuple) and hasattr(value, "_fields")):
            return self._ref(value)
        members = self._print.arguments(tuple(value), {}, self._ref_or_named_tuple)
        return f"{self._print(type(value))}({members})"
