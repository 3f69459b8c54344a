"""`Case`, and the `Size` that decides which of two cases is smaller."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from graphmin_widget.case import private_values
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.case.values import (
    COMMON_DTYPES,
    DynamicInt,
    ObjectValue,
    Pending,
    TensorValue,
    tensor_values,
)
from graphmin_widget.system.blobs import Blob


class Size(NamedTuple):
    """Compared field by field, in this order."""

    functions: int  # of the user's, that a program compiles, counting its backend
    calls: int
    nodes: int
    outputs: int
    settings: int
    elements: int
    operands: int
    oddities: int  # what is unusual about the inputs: recorded values, dtypes, strides, literals
    composites: int  # calls that are not ATen operators

    @property
    def node_count(self) -> int:
        """The count shown to users: inputs and calls. `nodes` also counts fx's output node."""
        return self.nodes - 1


@dataclass(frozen=True, eq=False)
class Case:
    graph: Graph
    inputs: dict[str, Any]  # by placeholder, in order
    settings: Settings
    # Cuts keep the revision. Within one revision, a name always refers to the same value.
    revision: int = 0
    # The earlier case that still computes those values, if a cut has dropped an in-place change.
    origin: "Case | None" = None

    @cached_property
    def values(self) -> list[Any]:
        """The inputs, then the attributes."""
        held = (
            n.attribute for n in self.graph.walk() if n.attribute is not None and not n.subgraph
        )
        return [*self.inputs.values(), *held]

    @property
    def pending(self) -> list[str]:
        return [name for name, value in self.inputs.items() if isinstance(value, Pending)]

    @cached_property
    def written(self) -> frozenset[str]:
        """The storages that the graph changes in place."""
        return frozenset().union(*(node.facts.writes for node in self.graph.nodes))

    @cached_property
    def size(self) -> Size:
        nodes, tensors = self.graph.walk(), tensor_values(self.values)
        calls = [node for node in nodes if node.is_call]
        return Size(
            *self.graph.work(),
            nodes=len(nodes) + 1,  # fx counts the output node
            outputs=len(self.graph.outputs),
            settings=len(self.settings.droppable())
            + len({mode for node in calls for mode in node.modes})
            + sum(len(value.dynamic_dims) for value in tensors)
            + len(leaves(self.values, DynamicInt)),
            elements=sum(value.spec.numel for value in tensors),
            operands=sum(node.arity for node in calls),
            oddities=sum(map(_oddities, tensors))
            + len(private_values.in_nodes(nodes))
            + len(private_values.constants_of(self.graph)),
            composites=sum(not node.path.startswith("torch.ops.aten.") for node in calls),
        )

    def with_inputs(self, values: dict[str, Any]) -> "Case":
        return replace(self, inputs=self.inputs | values)

    def with_tensors(self, change: Callable[[TensorValue], TensorValue]) -> "Case":
        """Changes every tensor: the inputs, the attributes, and those inside modules."""

        def changed(leaf: Any) -> Any:
            if isinstance(leaf, ObjectValue) and leaf.tensors:
                return leaf.with_tensors(list(map(change, leaf.tensors)))
            return change(leaf) if isinstance(leaf, TensorValue) else leaf

        def holding(node: Node) -> Node:
            return (
                node if node.attribute is None else replace(node, attribute=changed(node.attribute))
            )

        inputs = map_leaves(changed, self.inputs)
        return replace(self, graph=self.graph.with_nodes(holding), inputs=inputs)

    def with_tensors_in(self, folder: Path) -> "Case":
        """Saves the large tensors in `folder`, so that workers can memory-map them."""

        def saved(value: TensorValue) -> TensorValue:
            if isinstance(value.content, Blob):
                return replace(value, content=value.content.save(folder))
            return value

        return self.with_tensors(saved)


def _oddities(value: TensorValue) -> int:
    spec = value.spec
    return (
        isinstance(value.content, Blob)
        + (spec.dtype not in COMMON_DTYPES)
        + (not value.fills_storage)
        + spec.requires_grad
        + (value.role != "plain")
        + len(value.flags)
    )
