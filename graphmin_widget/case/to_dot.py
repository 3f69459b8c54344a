"""Converts a graph to a Graphviz diagram."""

from typing import TYPE_CHECKING

from graphmin_widget.case.graph import Graph

if TYPE_CHECKING:
    import graphviz


def to_dot(graph: Graph) -> "graphviz.Digraph":
    import graphviz

    dot = graphviz.Digraph(node_attr={"shape": "box", "fontname": "monospace", "fontsize": "11"})
    ids = {node.name: f"n{index}" for index, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        heading = node.operator if node.is_call else node.name
        label = graphviz.escape(f"{heading}  {node.facts.spec or ''}".rstrip())
        style = "solid" if node.is_call else "rounded"
        dot.node(ids[node.name], label, style=style, tooltip=graphviz.escape(node.name))
        dot.edges((ids[operand], ids[node.name]) for operand in node.operands)
    dot.node("output", shape="plain")
    dot.edges((ids[name], "output") for name in graph.outputs)
    return dot
