"""The `Strategy` and `Proposal` types, and helpers that strategies share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from graphmin_widget.case.case import Case
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Graph
from graphmin_widget.checks.report import Emit

Item = TypeVar("Item")
# A worker runs this to compute the edit. Its result may be larger, and starts a second search.
ComputedEdit = Callable[[Case, Path | None, Emit], None]


@dataclass(frozen=True)
class Proposal:
    edit: Edit | ComputedEdit
    explanation: str  # one sentence
    line: str = ""  # what the candidate is, for a lesson, if the strategy's pseudocode does not say
    is_long_shot: bool = False  # it can wait, and share a compile with others


@dataclass(frozen=True)
class Strategy:
    """`propose(case, granularity)` yields edits in the order to try them, and runs nothing.

    It need not check that an edit is valid, smaller or new: the gate does.
    """

    name: str
    title: str
    summary: str
    propose: Callable[[Case, int], Iterator[Proposal]]
    granular: bool = False  # whether the granularity changes what it proposes
    # For teaching mode. The purpose follows "To". The pseudocode ends where it has made a
    # `candidate`, and calls the granularity n; the lines that run and judge it are added.
    purpose: str = "see whether a simpler graph fails too"
    pseudocode: str = "for each edit that it proposes:\n    candidate = the graph with that edit"


def windows(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def all_then_windows(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    """Yields all the items at once, which usually works, and then `size` at a time."""
    if items:
        yield items
    if len(items) > size:
        yield from windows(items, size)


def removal(graph: Graph, edit: Edit) -> str:
    """Says which calls a cut removes, and which of them become inputs. It has no full stop."""
    removed = [name for name in graph.calls if name in edit.remove]
    outputs = Graph((), edit.returns or graph.returns).outputs
    fed = [n for n in removed if n in outputs or not edit.remove.issuperset(graph.users[n])]
    values = "its recorded value" if len(fed) == 1 else "their recorded values"
    if not fed:
        return f"Remove {naming(graph, removed)}"
    if fed == removed:
        return f"Replace {naming(graph, fed)} with {values}"
    which = naming(graph, fed) if len(fed) <= 2 else f"{len(fed)} of them"
    return f"Remove {naming(graph, removed)}, and replace {which} with {values}"


def quoting(text: str) -> str:
    line = text.splitlines()[-1]
    return f"“{line if len(line) <= 48 else line[:47] + '…'}”"


def naming(graph: Graph, names: Sequence[str], plural: str = "") -> str:
    """Names the nodes for a sentence, adding the operator where a node's name does not show it."""

    def one(name: str) -> str:
        node = graph[name]
        if node.op == "statement":
            return quoting(node.target)
        return f"{node.operator} ({name})" if node.is_call and node.family not in name else name

    if len(names) <= 2:
        return " and ".join(map(one, names))
    ops = {graph[name].op for name in names}
    plural = plural or (
        "statements"
        if "statement" in ops
        else "calls"
        if all(graph[n].is_call for n in names)
        else "nodes"
    )
    return f"{len(names)} {plural}, from {one(names[0])} to {one(names[-1])}"
