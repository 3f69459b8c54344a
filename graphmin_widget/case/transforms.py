"""Keeps transforms such as `torch.vmap` whole. Dynamo writes each as an enter and an exit call."""

from graphmin_widget._torch.functorch import EXIT_OF, STATE_CHANGING_CALLS, WRAPPING_CALLS
from graphmin_widget.case.graph import Graph, Node


def is_switch(node: Node) -> bool:
    """True if later calls depend on it without reading its value."""
    return node.operator in STATE_CHANGING_CALLS


def balanced(graph: Graph, removed: set[str]) -> set[str]:
    """Adjusts `removed` to hold both ends of a transform or neither.

    A transform that still wraps a value is kept.
    """
    removed, entered, needed = set(removed), list[Node](), set[str]()
    for node in graph.nodes:
        if node.facts.effect and node.operator in EXIT_OF:
            entered.append(node)
        elif entered and node.operator in WRAPPING_CALLS and node.name not in removed:
            needed.update(start.name for start in entered)
        elif entered and node.operator == EXIT_OF[entered[-1].operator]:
            ends = {entered.pop().name, node.name}
            if ends & needed:
                removed -= ends
            elif ends & removed:
                removed |= ends
    return removed
