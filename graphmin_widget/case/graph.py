"""The immutable graph. It uses torch.fx's terms, and a node keeps its name for a whole run."""

import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from graphmin_widget.case.functions import Function
from graphmin_widget.case.specs import Spec
from graphmin_widget.case.structure import leaves, map_leaves
from graphmin_widget.system.digest import digest

Op = Literal["placeholder", "get_attr", "call_function", "call_method", "call_module", "statement"]
_TOKEN = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class Ref:
    """Refers to a node's value in arguments and outputs."""

    name: str


class Mode(NamedTuple):
    """A `with` block around a call. It is stored on the node, so no edit can drop only one end."""

    kind: Literal["grad", "autocast", "inference"]
    args: tuple[Any, ...]


class Statistics(NamedTuple):
    """`min`, `max`, `mean` and `std` cover the finite elements, and are None if there are none."""

    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    nans: int
    infinities: int


@dataclass(frozen=True)
class Ran:
    """What a statement of Python did when its program ran without the compiler."""

    times: int = 0
    values: tuple[tuple[str, str], ...] = ()  # an expression for each name that it first bound
    items: tuple[str, ...] = ()  # for a loop, an expression for each item, if all have one
    compiled_calls: int = 0  # that it made
    weight: int = 0  # how much a reader must look into: a backend, and each function that ran
    uses_backend: bool = False  # other than "eager"
    callees: tuple[tuple[int, str], ...] = ()  # the functions under those calls, with their depth
    is_compiled: bool = False  # it ran inside a compiled call
    is_unread: bool = False  # it sets an attribute that no library's code names


@dataclass(frozen=True)
class Facts:
    """What is known about a node from capture and from running the graph once."""

    spec: Spec | None = None
    statistics: Statistics | None = None
    module: str = ""
    source: str = ""
    parameter: bool = False
    dynamic_dims: tuple[int, ...] = ()  # symbolic when captured; (0,) for a symbolic integer
    aliases: frozenset[str] = frozenset()  # its storages, named after their first owner
    writes: frozenset[str] = frozenset()  # storages that it changes in place
    effect: bool = False  # it has another side effect, such as an assertion
    random: bool = False  # random or uninitialised: two runs need not agree
    wrapped: bool = False  # its value is only valid inside a transform such as vmap
    symbolic: bool = False  # a number that export must see computed, so it cannot become an input
    ran: Ran | None = None  # of a statement
    runs: bool = True  # False if it, or something that it needs, fails in eager mode


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: Op
    target: Any = ""  # a Function, a method's name, or an attribute's path
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    attribute: Any = None  # what get_attr or call_module refers to: a value or a Graph
    modes: tuple[Mode, ...] = ()
    facts: Facts = Facts()
    depth: int = 0  # how many blocks a statement is inside

    # Derived, and stored because every pass over the graph reads them.
    is_call: bool = field(init=False)
    operands: tuple[str, ...] = field(init=False)
    arity: int = field(init=False)  # how many times it reads a node, or a statement's tokens

    def __post_init__(self) -> None:
        names = [ref.name for ref in leaves((self.args, self.kwargs), Ref)]
        vars(self).update(
            is_call=self.op.startswith("call") or self.op == "statement",
            operands=tuple(dict.fromkeys(names)),
            arity=len(_TOKEN.findall(self.target) if self.op == "statement" else names),
        )

    @cached_property
    def numbers(self) -> list[int | float]:
        return leaves((self.args, self.kwargs), int | float)

    @property
    def subgraph(self) -> "Graph | None":
        return self.attribute if isinstance(self.attribute, Graph) else None

    @property
    def path(self) -> str:
        """The dotted path of the function that it calls, or ""."""
        return self.target.path if isinstance(self.target, Function) else ""

    @property
    def operator(self) -> str:
        if self.op == "statement":
            return self.op
        if self.op == "placeholder":
            return "input"
        if self.op == "get_attr":
            return "subgraph" if self.subgraph else "attribute"
        if self.op == "call_module":
            return self.attribute.label
        return self.target.label if isinstance(self.target, Function) else self.target

    @property
    def family(self) -> str:
        return family_of(self.operator)

    @property
    def is_projection(self) -> bool:
        """True if it picks one member of its first argument."""
        return self.path in ("operator.getitem", "builtins.getattr") and len(self.operands) == 1

    def as_input(self) -> "Node":
        facts = replace(self.facts, writes=frozenset(), effect=False, random=False)
        return Node(self.name, "placeholder", facts=facts)

    def rewired(self, stand_ins: dict[str, Any]) -> "Node":
        args, kwargs = substitute((self.args, self.kwargs), stand_ins)
        return replace(self, args=args, kwargs=kwargs)


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]
    returns: Any  # Refs in any containers

    noun: ClassVar[str] = "graph"
    part: ClassVar[str] = "node"
    has_values: ClassVar[bool] = True  # its nodes stand for values, which a case can record

    def __getitem__(self, name: str) -> Node:
        return self.nodes[self.position[name]]

    def __contains__(self, name: str) -> bool:
        return name in self.position

    @cached_property
    def position(self) -> dict[str, int]:
        return {node.name: index for index, node in enumerate(self.nodes)}

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(ref.name for ref in leaves(self.returns, Ref))

    @cached_property
    def calls(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes if node.is_call)

    @cached_property
    def placeholders(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes if node.op == "placeholder")

    @cached_property
    def users(self) -> dict[str, list[str]]:
        users: dict[str, list[str]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for operand in node.operands:
                users[operand].append(node.name)
        return users

    @cached_property
    def unused_inputs(self) -> tuple[str, ...]:
        """Placeholders and attributes that nothing reads."""
        used = {operand for node in self.nodes for operand in node.operands}.union(self.outputs)
        return tuple(n.name for n in self.nodes if not n.is_call and n.name not in used)

    def having(self, nodes: Iterable[Node], returns: Any = None) -> "Graph":
        return type(self)(tuple(nodes), self.returns if returns is None else returns)

    def with_nodes(self, change: Callable[[Node], Node]) -> "Graph":
        """Changes every node, including those in subgraphs."""
        nodes = (
            replace(n, attribute=n.subgraph.with_nodes(change)) if n.subgraph else n
            for n in self.nodes
        )
        return self.having(map(change, nodes))

    def key(self, revision: int) -> int:
        """Equal for graphs that differ at most in unused inputs."""
        return digest(revision, self.calls, self.outputs)

    def work(self) -> tuple[int, int]:
        """How many of the user's functions it compiles, and how many calls it makes."""
        return 0, sum(node.is_call for node in self.walk())

    def walk(self) -> list[Node]:
        """Every node, including those in subgraphs."""
        inner = [n for node in self.nodes if node.subgraph for n in node.subgraph.walk()]
        return [*self.nodes, *inner]

    def with_facts(self, facts: dict[str, Facts]) -> "Graph":
        nodes = tuple(map(copy.copy, self.nodes))
        for node in nodes:
            vars(node)["facts"] = facts.get(node.name, node.facts)
        return self.having(nodes)


def family_of(operator: str) -> str:
    """`add` for the method, the function and `aten.add.Tensor` alike."""
    parts = operator.split(".")
    return parts[min(1, len(parts) - 1)]


def substitute(tree: Any, stand_ins: dict[str, Any]) -> Any:
    """A copy of `tree` in which each Ref named in `stand_ins` is replaced."""
    return map_leaves(
        lambda leaf: stand_ins.get(leaf.name, leaf) if isinstance(leaf, Ref) else leaf, tree
    )


def fresh_name(wanted: str, taken: set[str]) -> str:
    """Returns an unused name based on `wanted`, and adds it to `taken`."""
    name, count = wanted, 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    taken.add(name)
    return name
