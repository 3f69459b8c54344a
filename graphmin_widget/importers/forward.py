"""Parses the code that fx prints for a graph back into a graph."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from graphmin_widget._torch import layer_state
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Node, Op, Ref
from graphmin_widget.case.modes import fold_modes
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import ObjectValue, TensorValue
from graphmin_widget.importers import limits
from graphmin_widget.importers.annotations import annotated_spec, source_in
from graphmin_widget.importers.syntax import (
    OPERATORS,
    Names,
    NotConstant,
    Unreadable,
    is_comment,
    shown,
)
from graphmin_widget.storage.allowlist import objection_to_node

_MODE_SWITCH = re.compile(
    r"torch\.[\w.]+\._(set_grad_enabled|(enter|exit)_(autocast|inference_mode))"
)
_ONLY_OPERATORS = "A graph from a file may call tensor operators only."


class Forward:
    """Reads one `forward`. `attribute` gives what `self.name` holds, or None."""

    def __init__(self, names: Names, lines: list[str], attribute: Callable[[str], Any]) -> None:
        self._names, self._lines, self._attribute = names, lines, attribute
        self._nodes: dict[str, Node] = {}
        self._scope: dict[str, Any] = {}
        self._places: dict[str, ast.AST] = {}
        self._source = ""
        self._unfolded = 0

    def graph(self, function: ast.FunctionDef, grad: bool) -> Graph:
        """`grad` says whether gradients are on where it starts."""
        self._read_parameters(function)
        line = function.lineno
        for statement, following in zip(function.body, [*function.body[1:], None], strict=True):
            for comment in self._lines[line : statement.lineno - 1]:
                self._source = self._source if (found := source_in(comment)) is None else found
            line = statement.end_lineno or line
            if isinstance(statement, ast.Return):
                returns = self._value(statement.value) if statement.value else ()
                return self._vetted(returns, statement, grad)
            self._read(statement, following)
        raise Unreadable(line, "the graph ends without a `return`. The script may be cut off.")

    def _read_parameters(self, function: ast.FunctionDef) -> None:
        # Dynamo's parameter `L_x_` is the node `l_x_`.
        renamed = {
            s.value.id: s.targets[0].id
            for s in function.body
            if isinstance(s, ast.Assign)
            and isinstance(s.value, ast.Name)
            and isinstance(s.targets[0], ast.Name)
            and s.targets[0].id == s.value.id.lower()
        }
        for parameter in function.args.args[1:]:
            name = renamed.get(parameter.arg, parameter.arg)
            self._scope[parameter.arg] = ref = self._add(name, parameter, "placeholder")
            self._annotate(ref, parameter.annotation)

    def _read(self, statement: ast.stmt, following: ast.stmt | None) -> None:
        # fx names an in-place change afterwards: `x += y;  iadd = x`.
        later = ""
        match following:
            case ast.Assign([ast.Name(name)], ast.Name()) if following.lineno == statement.lineno:
                later = name
        match statement:
            case ast.Assign(targets, ast.Constant(None)) if all(map(_is_name, targets)):
                for target in targets:  # fx sets values to None after their last use
                    self._scope.setdefault(getattr(target, "id", ""), None)
            case ast.Assign([ast.Name(name)], expression):
                self._scope[name] = self._value(expression, name)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as expression):
                self._scope[name] = self._value(expression, name)
                self._annotate(self._scope[name], annotation)
            case ast.Assign([ast.Subscript(holder, index)], expression):
                self._operator("setitem", later, statement, holder, index, expression)
            case ast.AugAssign(ast.Name(name) as target, op, expression):
                function = "i" + OPERATORS[type(op)].rstrip("_")
                self._scope[name] = self._operator(function, later, statement, target, expression)
            case ast.Expr(ast.Call() as call):
                self._value(call)
            case _ if not is_comment(statement):
                raise _refused(statement)

    def _value(self, expression: ast.expr, name: str = "") -> Any:
        """Adds the nodes that `expression` needs. The last of them is called `name`."""
        match expression:
            case ast.Name(variable) if variable in self._scope:
                return self._variable(variable, expression)
            case ast.Call() if not self._names.is_literal_call(expression):
                return self._call(expression, name)
            case ast.Call(ast.Name("float"), [argument]) if self._reads_a_node(argument):
                return self._call(expression, name)
            case ast.Attribute() if path := self._attribute_path(expression):
                return self._get_attr(path, expression, name)
            case ast.Attribute(holder, member) if self._reads_a_node(holder):
                args = (self._value(holder), member)
                getter = Function("builtins.getattr")
                return self._add(name or member, expression, "call_function", getter, args)
            case ast.Subscript(holder, index):
                return self._operator("getitem", name, expression, holder, index)
            case ast.UnaryOp(op, operand) if self._reads_a_node(operand):
                return self._operator(OPERATORS[type(op)], name, expression, operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in OPERATORS and self._reads_a_node(expression):
                    return self._operator(OPERATORS[type(op)], name, expression, left, right)
        try:
            return self._names.literal(expression, self._value)
        except NotConstant:
            if isinstance(expression, ast.Name):
                cause = f"`{expression.id}` is not defined. A line may be missing."
                raise Unreadable(expression, cause) from None
            if path := self._names.path(expression):
                return Function(path)
            raise

    def _variable(self, name: str, where: ast.expr) -> Any:
        """Limits the size, since lists that refer to one another can expand without bound."""
        value = self._scope[name]
        if isinstance(value, list | tuple | dict | slice):
            text = repr(value)
            self._unfolded += len(text)
            containers = sum(map(text.count, "[({")) - text.count("Ref(")
            if self._unfolded > limits.LONGEST_SCRIPT or containers > limits.DEEPEST_NESTING:
                raise Unreadable(where, f"`{name}` unfolds past the limit of size or nesting.")
        return value

    def _call(self, call: ast.Call, name: str) -> Ref:
        if path := self._attribute_path(call):
            return self._get_attr(path, call, name)
        op: Op = "call_function"
        target: Any = self._attribute_path(call.func)
        args, held = call.args, None
        if target and isinstance(held := self._attribute(target), ObjectValue | Graph):
            op = "call_module"
        elif isinstance(call.func, ast.Attribute) and self._reads_a_node(call.func.value):
            op, target, args, held = "call_method", call.func.attr, [call.func.value, *args], None
        elif not target and (path := self._names.path(call.func)):
            target = Function(path if "." in path else f"builtins.{path}")
        else:
            raise _refused(call)
        if isinstance(held, Graph) or not all(keyword.arg for keyword in call.keywords):
            raise _refused(call)
        values = tuple(map(self._value, args))
        named = {keyword.arg: self._value(keyword.value) for keyword in call.keywords}
        name = name or getattr(target, "label", target).replace(".", "_")
        facts = Facts(module=target if op == "call_module" else "")
        return self._add(name, call, op, target, values, named, held, facts=facts)

    def _attribute_path(self, expression: ast.expr) -> str:
        """`a.0` for `getattr(self.a, "0")`, and "" for what is not a part of `self`."""
        match expression:
            case ast.Attribute(holder, member) | ast.Call(
                ast.Name("getattr"), [holder, ast.Constant(str(member))]
            ):
                if isinstance(holder, ast.Name):
                    return member if holder.id == "self" else ""
                outer = self._attribute_path(holder)
                is_layer = outer and isinstance(self._attribute(outer), ObjectValue)
                return f"{outer}.{member}" if is_layer else ""
        return ""

    def _get_attr(self, path: str, where: ast.expr, name: str) -> Any:
        held, (outer, _, member) = self._attribute(path), path.rpartition(".")
        if held is None and isinstance(layer := self._attribute(outer), ObjectValue):
            held = layer_state.own_tensors(layer.skeleton).get(member)
        if held is None:
            cause = f"the script does not define `self.{path}`. Define it in `__init__`."
            raise Unreadable(where, cause)
        if not isinstance(held, TensorValue | ObjectValue | Graph):
            return held
        facts = Facts(spec=getattr(held, "spec", None), parameter=True)
        name = name or path.replace(".", "_")
        return self._add(name, where, "get_attr", path, attribute=held, facts=facts)

    def _operator(self, function: str, name: str, where: ast.AST, *operands: ast.expr) -> Ref:
        args, target = tuple(map(self._value, operands)), Function(f"operator.{function}")
        return self._add(name or function, where, "call_function", target, args)

    def _add(self, name: str, where: ast.AST, op: Op, *parts: Any, **more: Any) -> Ref:
        while name in self._nodes:
            name = f"{name}_{len(self._nodes)}"
        more["facts"] = replace(more.get("facts", Facts()), source=self._source)
        self._nodes[name] = Node(name, op, *parts, **more)
        self._places[name] = where
        return Ref(name)

    def _annotate(self, value: Any, annotation: ast.expr | None) -> None:
        if isinstance(value, Ref) and annotation:
            node, (spec, dims) = self._nodes[value.name], annotated_spec(annotation, self._names)
            kind = self._names.path(annotation)
            is_parameter = node.facts.parameter or kind.endswith("Parameter")
            facts = replace(node.facts, spec=spec, dynamic_dims=dims, parameter=is_parameter)
            self._nodes[value.name] = replace(node, facts=facts)

    def _reads_a_node(self, expression: ast.expr) -> bool:
        return any(map(self._is_node, ast.walk(expression)))

    def _is_node(self, part: ast.AST) -> bool:
        if isinstance(part, ast.Call):  # such as `torch.ones(2)`, which reads no other
            is_torchs = self._names.path(part.func).startswith("torch.")
            return is_torchs and not self._names.is_literal_call(part)
        return isinstance(part, ast.Name) and (part.id in self._scope or part.id == "self")

    def _vetted(self, returns: Any, statement: ast.Return, grad: bool) -> Graph:
        if leaves(returns, Function):
            raise _refused(statement)
        switches = {n.name for n in self._nodes.values() if _MODE_SWITCH.fullmatch(n.path)}
        for name in switches:
            if not _is_plain_switch(self._nodes[name], switches):
                raise _refused(self._places[name])
        graph = fold_modes(Graph(tuple(self._nodes.values()), returns), grad)
        for node in graph.nodes:
            if objection := objection_to_node(node):
                raise Unreadable(self._places[node.name], f"{objection}. {_ONLY_OPERATORS}")
            if not all(operand in graph for operand in node.operands):
                raise _refused(self._places[node.name])
        if not all(output in graph for output in graph.outputs):
            raise _refused(statement)
        return graph


def _is_plain_switch(node: Node, switches: set[str]) -> bool:
    if "._exit_" in node.path:
        return len(node.operands) == 1 and node.operands[0] in switches
    return bool(node.args) and not leaves(node.args, Ref | Function)


def _is_name(expression: ast.expr) -> bool:
    return isinstance(expression, ast.Name)


def _refused(code: ast.AST) -> Unreadable:
    cause = f"a graph may call tensor operators only, and {shown(code)} is not one."
    return Unreadable(code, cause)
