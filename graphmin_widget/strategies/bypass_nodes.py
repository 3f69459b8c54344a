"""Removes a call, and passes one of its operands to its users instead."""

from collections.abc import Iterator

from graphmin_widget.case.case import Case
from graphmin_widget.case.cuts import without_unused_inputs
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph, Node, Ref, substitute
from graphmin_widget.case.specs import TensorSpec
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    graph = case.graph
    for node in map(graph.__getitem__, graph.calls):
        if graph.users[node.name]:
            for operand in _compatible_operands(graph, node):
                explanation = f"Skip {node.name}: its users read {operand} instead."
                yield Proposal(
                    without_unused_inputs(graph, bypass(graph, node.name, operand)), explanation
                )


def bypass(graph: Graph, name: str, operand: str) -> Edit:
    stand_in = {name: Ref(operand)}
    users = {user: (graph[user].rewired(stand_in),) for user in graph.users[name]}
    return Edit(frozenset([name]), substitute(graph.returns, stand_in), users)


def _compatible_operands(graph: Graph, node: Node) -> list[str]:
    """Returns the operands of the same shape, or else one of the same dtype.

    A candidate in which the operand does not fit is rejected later, in eager mode.
    """
    spec = node.facts.spec
    if not isinstance(spec, TensorSpec):
        return []
    specs = {name: graph[name].facts.spec for name in node.operands}
    tensors = {name: other for name, other in specs.items() if isinstance(other, TensorSpec)}
    same_shape = [name for name, other in tensors.items() if other.shape == spec.shape]
    return same_shape or [name for name, other in tensors.items() if other.dtype == spec.dtype][:1]


STRATEGY = Strategy(
    "bypass_nodes",
    "Bypass nodes",
    __doc__ or "",
    propose,
    purpose="see whether this call plays a part",
    pseudocode=(
        "for each call, and each operand that fits:\n"
        "    candidate = the graph with that operand in its place"
    ),
)
