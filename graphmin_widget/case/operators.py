"""Python's operators, by their names in the `operator` module."""

from dataclasses import replace

from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Graph, Node, Ref
from graphmin_widget.case.specs import holds_tensors

_ARITHMETIC = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "matmul": "@", "lshift": "<<", "rshift": ">>"},
    **{"and_": "&", "or_": "|", "xor": "^"},
}
BINARY = _ARITHMETIC | {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY = {"neg": "-", "pos": "+", "invert": "~"}
AUGMENTED = {f"i{name.rstrip('_')}": name for name in _ARITHMETIC}  # `iadd` gives `add`


def without_idle_assignment(node: Node, graph: Graph) -> Node:
    """Rewrites `a += b` as `a + b` if it cannot change `a`: for a constant, or for `@=`."""
    plain = AUGMENTED.get(node.path.removeprefix("operator."))
    if plain is None:
        return node
    left = node.args[0]
    if plain != "matmul" and isinstance(left, Ref) and holds_tensors(graph[left.name].facts.spec):
        return node
    return replace(node, target=Function(f"operator.{plain}"))
