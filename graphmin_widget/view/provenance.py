"""Decides which numbers in a graph are safe to export, because they are not tensor values.

A graph does not say where its constants came from: after a graph break, the result of `item()`
looks like any other constant. So a number is safe only if it is in the user's source or is a size.
"""

import functools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Literal

from graphmin_widget._torch.operators import aten_schemas
from graphmin_widget.case.graph import family_of
from graphmin_widget.view.messages import CodeLine, GraphNode

# Skips the digits in a name or a version. A suffix may follow, as in C++'s `12L`.
NUMBER = r"(?<!\w)(?<!\w\.)-?\d++(?:\.\d++|\.(?=[\],e]))?+(?:[eE][+-]?\d++)?+(?!\.\d)"
SHAPE = r"\b(?:b?f|[uic])\d+\w*\[[\d, ]*\]|\bbool\[[\d, ]*\]"
_IN_SOURCE = re.compile(r"(?<![\w.])(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
SOURCE = re.compile(r"(?P<place>.*?:\d+:)(?P<code>.*)", re.DOTALL)
_GENERATED = re.compile(r"<eval_with_key>|fx_generated")
_READ_ELEMENTS = ("item", "tolist", "_local_scalar_dense")
_RESHAPES = ("view", "reshape", "_unsafe_view", "unflatten")
# Dimensions, kernel sizes and the open end of a slice.
_ALWAYS_KNOWN = frozenset([*"0123456789", str(sys.maxsize)])

# Where a call takes sizes and dimensions: in any argument, or only in its lists or its index.
Places = Literal["anywhere", "lists", "index", "nowhere"]


class Provenance:
    def __init__(
        self, nodes: list[GraphNode], original: list[GraphNode], code: list[CodeLine]
    ) -> None:
        """`nodes` covers every checkpoint. `original` and `code` come from the first one."""
        self._nodes: dict[str, GraphNode] = {}
        for node in _with_inner(nodes):
            self._nodes.setdefault(node.name, node)
        sources = {node.source for node in self._nodes.values()}
        self._written = {source: _written_in(source) for source in sources}
        self._written[""] = frozenset().union(*self._written.values())
        self.sizes = set(_ALWAYS_KNOWN)
        self.hides_sizes = self._follow_sizes(original, code)
        self.shapes: set[str] = set()
        if not self.hides_sizes:
            self.sizes.update(size for node in _with_inner(nodes) for size in _sizes_of(node))
            self.shapes.update(shape for node in _with_inner(nodes) for shape in _shapes_of(node))

    def node_of(self, line: CodeLine) -> GraphNode | None:
        """The node that a line computes. A subgraph's lines name only the node that holds it."""
        node = self._nodes.get(line.node or "")
        if node and node.inner:
            return self._nodes.get(f"{node.name}/{line.text.strip().partition(' ')[0]}")
        return node

    def is_written(self, number: str, node: GraphNode | None) -> bool:
        """Whether the number is on the node's source line, or on any line if it has no source."""
        return abs(float(number)) in self._written[node.source if node else ""]

    def is_size(self, number: str) -> bool:
        return number.lstrip("-") in self.sizes

    def read_by(self, node: GraphNode) -> set[str]:
        """The results of `item()` that this node uses. The search can turn them into constants."""
        operands = (self._nodes[name] for name in node.operands if name in self._nodes)
        readers = (o for o in operands if family_of(o.operator) in _READ_ELEMENTS)
        return {number for reader in readers for number in _scalars_of(reader)}

    def _follow_sizes(self, nodes: list[GraphNode], code: list[CodeLine]) -> bool:
        """Collects the sizes that follow from the inputs' shapes. True if there are others.

        `torch.arange(n)` and `x[:n]` turn a value into a size.
        """
        numbers: dict[str, list[str]] = {}
        for line in code:
            numbers.setdefault(line.node or "", []).extend(re.findall(NUMBER, line.text))
        inputs = (node for node in nodes if not node.op.startswith("call"))
        self.sizes.update(size for node in inputs for size in _sizes_of(node))
        suspects: set[str] = set()
        for node in nodes:
            if not (new := _sizes_of(node) - self.sizes):
                continue
            given = [n for name in node.operands for n in self._given_by(name, numbers)]
            is_free = family_of(node.operator) not in _RESHAPES and any(
                abs(float(n)) >= 10 and not self.is_size(n) and not self.is_written(n, node)
                for n in (*numbers.get(node.name, ()), *given)
            )
            if is_free or not suspects.isdisjoint(node.operands):
                suspects.add(node.name)
            else:
                self.sizes |= new
        return bool(suspects)

    def _given_by(self, name: str, numbers: dict[str, list[str]]) -> list[str]:
        """The scalars that an operand stands for, or the constants of a subgraph."""
        if not (node := self._nodes.get(name)):
            return []
        return numbers.get(name, []) if node.inner else _scalars_of(node)


@functools.cache
def places_for_sizes(operator: str) -> Places:
    """Reads ATen's schemas. A `Scalar` argument, like the 7 in `full((2, 3), 7)`, is no size."""
    family = family_of(operator)
    if family in ("getitem", "setitem"):
        return "index"
    schemas = aten_schemas(family)
    arguments = " ".join(schema.partition("(")[2] for schema in schemas if "Tensor" in schema)
    if not re.search(r"\b(?:int|SymInt)\b", arguments):
        return "nowhere"
    return "lists" if re.search(r"\bScalar\b", arguments) else "anywhere"


def split_source(source: str) -> tuple[str, str]:
    """Splits a source line into its handwritten part and fx's code, which can contain values."""
    found = SOURCE.match(source)
    if found and _GENERATED.search(found["place"]):
        return found["place"], found["code"]
    return source, ""


def _written_in(source: str) -> frozenset[float]:
    found = SOURCE.match(split_source(source)[0])
    numbers = _IN_SOURCE.findall(found["code"]) if found else []
    return frozenset(float(number.replace("_", "")) for number in numbers)


def _shapes_of(node: GraphNode) -> list[str]:
    return [shape[shape.index("[") :] for shape in re.findall(SHAPE, node.spec)]


def _sizes_of(node: GraphNode) -> set[str]:
    return set(re.findall(r"\d+", "".join(_shapes_of(node)) + node.stride))


def _scalars_of(node: GraphNode) -> list[str]:
    return re.findall(NUMBER, re.sub(SHAPE, "", node.spec))


def _with_inner(nodes: Iterable[GraphNode]) -> Iterator[GraphNode]:
    for node in nodes:
        yield node
        yield from _with_inner(node.inner)
