"""Reads a script's module classes as graphs, with their attributes and subgraphs."""

import ast
from dataclasses import dataclass, field, replace
from typing import Any

from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.structure import leaves
from graphmin_widget.importers import amount, limits
from graphmin_widget.importers.forward import Forward
from graphmin_widget.importers.layers import layer_in, layer_on
from graphmin_widget.importers.pasted import UNPRINTED, Source
from graphmin_widget.importers.syntax import Names, Unreadable, is_comment, shown
from graphmin_widget.importers.tensors import tensor_in

# A subgraph prints as only the name of its class.
_BODILESS = (UNPRINTED, "GraphModule", "Module")
_MISSING = Graph((), object())


@dataclass
class Modules:
    source: Source
    names: Names
    device: str | None = None  # where the script moves its module
    training: bool = True
    # Subgraphs that the script lacks, as another file has them, by attribute.
    spare: dict[str, Graph] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # those that got a stand-in
    _nodes: int = 0

    def __post_init__(self) -> None:
        self._classes = classes_in(self.source.tree)

    def graph(self, definition: ast.ClassDef, grad: bool, depth: int = 0) -> Graph:
        if depth > limits.DEEPEST_SUBGRAPH:
            limit = limits.DEEPEST_SUBGRAPH
            raise Unreadable(definition, f"subgraphs are nested over the limit of {limit} levels.")
        attributes = self._attributes(definition, grad, depth)

        def attribute(name: str) -> Any:
            """Counts nodes at each use, since a few classes can expand to a huge graph."""
            if isinstance(found := attributes.get(name), Graph):
                self._count(len(found.walk()), definition)
            return found

        function = forward_of(definition)
        self._count(1 + sum(not _releases(s) for s in function.body), function)
        graph = Forward(self.names, self.source.lines, attribute).graph(function, grad)
        return self._with_stand_ins(graph, function)

    def _count(self, nodes: int, where: ast.AST) -> None:
        self._nodes += nodes
        if self._nodes > limits.MOST_NODES:
            raise amount.too_many_nodes(where)

    def _attributes(self, definition: ast.ClassDef, grad: bool, depth: int) -> dict[str, Any]:
        found = {
            n: self.graph(inner, grad, depth + 1) for n, inner in classes_in(definition).items()
        }
        for statement in getattr(_method(definition, "__init__"), "body", ()):
            self._count(1, statement)
            match statement:
                case ast.Assign([ast.Attribute(ast.Name("self"), name)], expression):
                    found[name] = self._attribute(name, expression, grad, depth)
                case ast.Expr(
                    ast.Call(
                        ast.Attribute(ast.Name("self"), "register_buffer" | "register_parameter"),
                        [ast.Constant(str(name)), expression],
                    )
                ):
                    found[name] = self._attribute(name, expression, grad, depth)
                case ast.Expr(ast.Call(ast.Attribute(ast.Call(ast.Name("super")), "__init__"))):
                    pass
                case _ if not is_comment(statement):
                    cause = f"{shown(statement)} does not define a layer or a tensor. Remove it."
                    raise Unreadable(statement, cause)
        return found

    def _attribute(self, name: str, expression: ast.expr, grad: bool, depth: int) -> Any:
        owner = f"self.{name}"
        if tensor := tensor_in(expression, self.names):
            return replace(tensor.on(self.device or tensor.spec.device), owner=owner)
        if layer := layer_in(expression, self.names, owner, self.training):
            return layer_on(layer, self.device) if self.device else layer
        match expression:
            case ast.Call(ast.Name(kind), [], []) if kind in self._classes:
                return self.graph(self._classes[kind], grad, depth + 1)
            case ast.Call(ast.Name(kind), [], []) if kind in _BODILESS or "graph" in name:
                return self.spare.get(name, _MISSING)
            case ast.Call():
                cause = f"{shown(expression)} is not a layer of torch.nn or a tensor. Replace it."
                raise Unreadable(expression, cause)
        return self.names.constant(expression)

    def _with_stand_ins(self, graph: Graph, where: ast.AST) -> Graph:
        def filled(node: Node) -> Node:
            if not node.subgraph or node.subgraph.returns is not _MISSING.returns:
                return node
            self.missing.append(node.target)
            stand_in = _stand_in(graph, node)
            operands = sum(graph[user].arity for user in graph.users[node.name])
            self._count(len(stand_in.nodes) + operands, where)
            return replace(node, attribute=stand_in)

        return Graph(tuple(map(filled, graph.nodes)), graph.returns)


def _stand_in(graph: Graph, subgraph: Node) -> Graph:
    """Builds a stand-in subgraph that returns a copy of its first input for each result."""
    caller = next((graph[name] for name in graph.users[subgraph.name]), subgraph)
    passed = leaves(caller.args[3:] if caller.family == "cond" else caller.args, Ref)
    count = max(sum(not graph[ref.name].subgraph for ref in passed), 1)
    inputs = [Node(f"operand_{index}", "placeholder") for index in range(count)]
    picked = (graph[name].args[1] for name in graph.users[caller.name] if graph[name].is_projection)
    results = 1 + max((p for p in picked if type(p) is int and 0 <= p < 256), default=0)
    copies = [
        Node(f"stand_in_{index}", "call_method", "clone", (Ref(inputs[0].name),))
        for index in range(results)
    ]
    return Graph((*inputs, *copies), tuple(Ref(copy.name) for copy in copies))


def classes_in(scope: ast.Module | ast.ClassDef) -> dict[str, ast.ClassDef]:
    classes = (statement for statement in scope.body if isinstance(statement, ast.ClassDef))
    return {definition.name: definition for definition in classes}


def forward_of(definition: ast.ClassDef) -> ast.FunctionDef:
    if function := _method(definition, "forward"):
        return function
    cause = f"the class {definition.name} has no `forward`. The script may be cut off."
    raise Unreadable(definition.end_lineno or definition, cause)


def _method(definition: ast.ClassDef, name: str) -> ast.FunctionDef | None:
    functions = (s for s in reversed(definition.body) if isinstance(s, ast.FunctionDef))
    return next((function for function in functions if function.name == name), None)


def _releases(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
