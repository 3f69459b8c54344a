"""An `Edit` is a small piece of data that describes how to turn a case into a candidate."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import Facts, Graph, Node, Ref
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.specs import CONSTANT_TYPES
from graphmin_widget.case.structure import leaves
from graphmin_widget.case.values import ObjectValue, Pending
from graphmin_widget.system.blobs import Blob
from graphmin_widget.system.digest import digest


class Malformed(Exception):
    """The edit does not give a well-formed case."""


@dataclass(frozen=True, eq=False)
class Edit:
    remove: frozenset[str] = frozenset()  # those that are still used become inputs
    returns: Any = None  # None leaves the outputs as they are
    rewrite: Mapping[str, tuple[Node, ...]] = field(default_factory=dict)  # replacements by name
    values: dict[str, Any] = field(default_factory=dict)  # by placeholder
    settings: Settings | None = None

    @staticmethod
    def between(old: Case, new: Case) -> "Edit":
        """The edit that replaces all of `old` with `new`, for two unrelated cases."""
        rewrite: dict[str, tuple[Node, ...]] = {node.name: () for node in old.graph.nodes}
        rewrite |= {node.name: new.graph.nodes for node in old.graph.nodes[:1]}
        return Edit(frozenset(), new.graph.returns, rewrite, new.inputs, new.settings)

    @staticmethod
    def changing(old: Case, new: Case) -> "Edit":
        """The edit from `old` to `new`, which has the same nodes with other arguments or values."""
        changed = {
            node.name: (node,) for node in new.graph.nodes if node is not old.graph[node.name]
        }
        return Edit(rewrite=changed, values=new.inputs, settings=new.settings)

    @property
    def is_cut(self) -> bool:
        """True if it only removes nodes and outputs."""
        return not (self.rewrite or self.values or self.settings)

    def applied_to(self, graph: Graph) -> Graph:
        returns = graph.returns if self.returns is None else self.returns
        body = self.body(graph)
        used = {name for node in body for name in node.operands}
        used.update(ref.name for ref in leaves(returns, Ref))
        nodes = [node for node in body if node.op == "placeholder"]
        nodes += [n.as_input() for n in graph.nodes if n.name in self.remove and n.name in used]
        nodes += [node for node in body if node.op != "placeholder"]
        return linted(graph.having(nodes, returns))

    def body(self, graph: Graph) -> list[Node]:
        """The nodes that stay, as rewritten."""
        kept = (node for node in graph.nodes if node.name not in self.remove)
        return [new for old in kept for new in self.rewrite.get(old.name, (old,))]

    def apply(self, case: Case) -> Case:
        graph = self.applied_to(case.graph)
        if not graph.has_values:
            return Case(graph, {}, self.settings or case.settings, case.revision)
        known = case.inputs | self.values
        inputs = {name: known.get(name, Pending()) for name in graph.placeholders}
        if not self.is_cut:
            revision = digest(fingerprint(case), case.graph.placeholders, _content(self))
            return Case(graph, inputs, self.settings or case.settings, revision)
        gone = (node for node in case.graph.nodes if node.name in self.remove)
        drops_an_effect = any(node.facts.writes or node.facts.effect for node in gone)
        origin = case.origin or (case if drops_an_effect else None)
        return Case(graph, inputs, case.settings, case.revision, origin)


def fingerprint(case: Case) -> int:
    """Equal for cases that differ at most in unused inputs."""
    return case.graph.key(case.revision)


def _content(value: Any) -> Any:
    """The contents of `value`, in a form that hashes the same in every process."""
    if isinstance(value, Facts):  # these only describe a node
        return None
    if isinstance(value, Blob):
        return value.key
    if isinstance(value, Function):
        return value.path
    if isinstance(value, ObjectValue):  # strategies pass objects on, and never make one
        return value.label, _content(value.tensors)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value).__name__, [_content(getattr(value, f.name)) for f in fields(value)]
    if isinstance(value, Mapping):
        return "dict", _content(list(value.items()))
    if isinstance(value, set | frozenset):
        return "set", sorted(ascii(_content(member)) for member in value)
    if isinstance(value, slice):
        return "slice", _content([value.start, value.stop, value.step])
    if isinstance(value, tuple | list):
        return type(value).__name__, list(map(_content, value))
    if isinstance(value, (*CONSTANT_TYPES, enum.Enum)):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)


def linted(graph: Graph) -> Graph:
    defined: set[str] = set()
    for node in graph.nodes:
        if node.name in defined or not defined.issuperset(node.operands):
            raise Malformed(f"{node.name} is defined twice, or before what it uses")
        defined.add(node.name)
    if not defined.issuperset(graph.outputs):
        raise Malformed("an output is not defined")
    return graph
