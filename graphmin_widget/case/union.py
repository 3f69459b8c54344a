"""Puts several cases side by side in one graph, with nothing shared between them."""

from collections.abc import Mapping
from dataclasses import replace

from graphmin_widget.case import renaming
from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph, Ref
from graphmin_widget.case.restoring import Restorer
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import ObjectValue, TensorValue
from graphmin_widget.system.blobs import Blob


def can_join(case: Case) -> bool:
    """Two copies of a module, a subgraph or a transform could affect each other."""
    nodes = case.graph.nodes
    is_plain = all(node.attribute is None and not node.facts.wrapped for node in nodes)
    return case.graph.has_values and is_plain and not leaves(case.inputs, ObjectValue)


def side_by_side(cases: Mapping[int, Case]) -> Case:
    parts = [_numbered(case, number) for number, case in cases.items()]
    nodes = sorted((node for part in parts for node in part.graph.nodes), key=lambda n: n.is_call)
    outputs = tuple(Ref(name) for part in parts for name in part.graph.outputs)
    inputs = {name: value for part in parts for name, value in part.inputs.items()}
    return Case(Graph(tuple(nodes), outputs), inputs, parts[0].settings)


def number_of(name: str) -> int:
    """Which of the cases a node of the whole came from."""
    return int(name.rpartition("_in")[2])


def _numbered(case: Case, number: int) -> Case:
    def own(name: str) -> str:
        return f"{name}_in{number}"

    def drawn(value: TensorValue) -> TensorValue:
        """Together, the cases would draw other random inputs than each does alone."""
        if value.content == "randn":
            value = replace(value, content=Blob.of(alone.restore(value).untyped_storage(), None))
        return replace(value, owner=own(value.owner))

    alone = Restorer(case.values)
    case = renaming.renamed(case, {node.name: own(node.name) for node in case.graph.nodes})
    facts = {
        node.name: replace(
            node.facts,
            aliases=frozenset(map(own, node.facts.aliases)),
            writes=frozenset(map(own, node.facts.writes)),
        )
        for node in case.graph.nodes
    }
    case = replace(case, graph=case.graph.with_facts(facts))
    return case.with_tensors(drawn)
