"""Holds Python source as `Statements`, with a node for each statement and each clause's header."""

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from graphmin_widget.case.graph import Facts, Graph, Node, fresh_name
from graphmin_widget.errors import GraphminError
from graphmin_widget.system.digest import digest

BACKEND = "python"  # the `Settings.backend` of such a case
MOST_STATEMENTS = 5000
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_INDENT = "    "
_CLAUSES = {"orelse": "else", "finalbody": "finally"}
Line = tuple[str, str | None]  # text, and the node that it belongs to


class NotShrinkable(GraphminError):
    """The program cannot be held as statements. The message completes "because"."""


class Statements(Graph):
    """A node's target is its text. Pins, edits and the saved run treat it as a call."""

    noun, part, has_values = "program", "statement", False

    def key(self, revision: int) -> int:
        return digest([((node.depth,), node.target) for node in self.nodes])

    def work(self) -> tuple[int, int]:
        ran = [node.facts.ran for node in self.nodes if node.facts.ran]
        return sum(each.weight for each in ran), sum(each.compiled_calls for each in ran)


def graph_of(tree: ast.Module, places: dict[str, str] | None = None, path: str = "") -> Graph:
    """`places` gives the origin of a statement by its text. Or else all come from `path`."""
    nodes, taken = list[Node](), set[str]()
    for depth, text, part in flattened(tree):
        line = getattr(part, "lineno", len(nodes) + 1)
        place = (places or {}).get(text) or (f"{path}:{line}" if path else "")
        source = f"{place}: {text.splitlines()[-1]}" if place else ""
        name = fresh_name(f"line_{line}", taken)
        nodes.append(Node(name, "statement", text, facts=Facts(source=source), depth=depth))
    if not 0 < len(nodes) <= MOST_STATEMENTS:
        raise NotShrinkable(
            f"it has {len(nodes):,} statements, and the limit is {MOST_STATEMENTS:,}"
        )
    return Statements(tuple(nodes), ())


def flattened(holder: Any, depth: int = 0, field: str = "body") -> Iterator[tuple[int, str, Any]]:
    """The depth, text and syntax of each statement. `else` and `finally` have no syntax."""
    for part in filter(_does_something, getattr(holder, field)):
        if not isinstance(getattr(part, "body", None), list):
            yield depth, ast.unparse(part), part
            continue
        yield depth, _header(part), part
        yield from flattened(part, depth + 1)
        if getattr(part, "handlers", None):
            yield from flattened(part, depth, "handlers")
        for clause, word in _CLAUSES.items():
            is_needed = clause == "finalbody" and getattr(part, "handlers", None) == []
            if is_needed or any(map(_does_something, getattr(part, clause, ()))):
                yield depth, f"{word}:", None
                yield from flattened(part, depth + 1, clause) if hasattr(part, clause) else ()


def lines_of(nodes: Sequence[Node], indent: int = 0) -> list[Line]:
    lines: list[Line] = []
    for node, following in itertools.zip_longest(nodes, nodes[1:]):
        margin = _INDENT * (node.depth + indent)
        lines += [(margin + text, node.name) for text in node.target.split("\n")]
        if node.target.endswith(":") and not (following and following.depth > node.depth):
            lines.append((f"{margin}{_INDENT}pass", None))
    return lines


def tree_of(graph: Graph) -> ast.Module:
    """Each statement in the tree has its node as `.node`."""
    lines = lines_of(graph.nodes)
    tree = ast.parse("\n".join(text for text, _ in lines))
    for _, _, part in flattened(tree):
        if part and (name := lines[part.lineno - 1][1]):
            part.node = graph[name]
    return tree


def blocks(graph: Graph) -> list[list[Node]]:
    """The top-level statements, each with all the nodes inside it."""
    found: list[list[Node]] = []
    for node in graph.nodes:
        if node.depth or node.target.startswith(("else:", "except ", "except:", "finally:")):
            found[-1].append(node)
        else:
            found.append([node])
    return found


def _does_something(part: ast.AST) -> bool:
    is_comment = isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant)
    return not (is_comment or isinstance(part, ast.Pass))


def _header(part: Any) -> str:
    bare = copy.copy(part)
    vars(bare).update(body=[ast.Pass()], orelse=[], handlers=[], finalbody=[])
    return ast.unparse(ast.fix_missing_locations(bare)).strip().rpartition("\n")[0]
