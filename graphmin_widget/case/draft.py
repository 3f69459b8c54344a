"""A copy of a program's syntax tree for a strategy to change, and the `Edit` that results."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from graphmin_widget.case import statements, syntax_names, unused
from graphmin_widget.case.edit import Edit
from graphmin_widget.case.graph import Facts, Graph, Node, Ran, fresh_name

_BLOCKS = ("body", "handlers", "orelse", "finalbody")


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.tree = graph, statements.tree_of(graph)
        self._by_name = {part.node.name: part for part in self.statements()}
        self._was_unused = {part.node.name for part in unused.statements_in(self.tree)}

    def __getitem__(self, name: str) -> Any:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def statements(self) -> list[Any]:
        return [part for _, _, part in statements.flattened(self.tree) if part]

    def blocks(self) -> Iterator[tuple[Any, list[Any]]]:
        """Each list of statements, with what holds it."""
        for holder in (self.tree, *self.statements()):
            for field in _BLOCKS:
                if isinstance(block := getattr(holder, field, None), list):
                    yield holder, block

    def scope_of(self, statement: Any) -> Any:
        definitions = (p for p in self.statements() if isinstance(p, statements.DEFINITIONS))
        around = [
            d for d in definitions if any(p is statement for p in syntax_names.in_scope(d.body))
        ]
        return around[0] if around else self.tree

    def replace(self, statement: Any, new: Iterable[Any] = ()) -> None:
        for _, block in self.blocks():
            if statement in block:
                place = block.index(statement)
                block[place : place + 1] = new
                return

    def remove(self, parts: Iterable[Any]) -> None:
        gone = set(parts)
        for _, block in list(self.blocks()):
            block[:] = [part for part in block if part not in gone]

    def fresh_name(self, wanted: str) -> str:
        names = (getattr(p, key, "") for p in ast.walk(self.tree) for key in ("id", "arg", "name"))
        return fresh_name(wanted, set(names))

    def define(self, text: str) -> None:
        """Adds a statement at the top of the program, after its imports."""
        body = self.tree.body
        others = (n for n, part in enumerate(body) if not isinstance(part, statements.IMPORTS))
        place = next(others, len(body))
        body[place:place] = parsed(text)

    def forget_work(self) -> None:
        """Says that the edit lessens the compiled calls. The query then counts them again."""
        for part in self.statements():
            if ran(part).compiled_calls:
                lighter = replace(ran(part), compiled_calls=0, weight=0)
                part.node = replace(part.node, facts=replace(part.node.facts, ran=lighter))

    def edit(self) -> Edit | None:
        """It also removes what the change left unused."""
        while dead := [
            part
            for part in unused.statements_in(self.tree)
            if hasattr(part, "node") and part.node.name not in self._was_unused
        ]:
            self.remove(dead)
        return edit_to(self.graph, self.tree)


def ran(statement: Any) -> Ran:
    return (statement.node.facts.ran if hasattr(statement, "node") else None) or Ran()


def become(part: Any, other: ast.AST) -> None:
    """Replaces an expression in place, wherever it is held."""
    part.__class__, part.__dict__ = type(other), dict(vars(other))


def parsed(text: str) -> list[Any]:
    return ast.parse(text).body


def edit_to(old: Graph, tree: ast.Module, places: dict[str, str] | None = None) -> Edit | None:
    """The edit that gives `tree`, or None if that is not valid Python."""
    edit = _difference(old, tree, places)
    new = edit.body(old)
    return edit if new and _compiles(new) else None


def graph_after(old: Graph, tree: ast.Module) -> Graph:
    return _difference(old, tree, None).applied_to(old)


def _difference(old: Graph, tree: ast.Module, places: dict[str, str] | None) -> Edit:
    """A statement keeps its name if it keeps its order."""
    rewrite: dict[str, list[Node]] = {node.name: [] for node in old.nodes}
    taken, last = set(old.position), -1
    for depth, text, part in statements.flattened(ast.fix_missing_locations(tree)):
        known = getattr(part, "node", None)
        if not part:  # a clause is known by its text alone
            known = next(
                (n for n in old.nodes[last + 1 :] if (n.target, n.depth) == (text, depth)), None
            )
        if known and old.position[known.name] > last:
            last, is_same = old.position[known.name], (known.target, known.depth) == (text, depth)
            node = known if is_same else replace(known, target=text, depth=depth)
        else:
            place = (places or {}).get(text)
            facts = Facts(source=f"{place}: {text.splitlines()[-1]}" if place else "", ran=Ran())
            node = Node(
                fresh_name("added", taken),
                "statement",
                text,
                depth=depth,
                facts=known.facts if known else facts,
            )
        rewrite[old.nodes[max(last, 0)].name].append(node)
    removed = frozenset(name for name, nodes in rewrite.items() if not nodes)
    changed = {
        name: tuple(nodes) for name, nodes in rewrite.items() if nodes and nodes != [old[name]]
    }
    return Edit(removed, rewrite=changed)


def _compiles(nodes: list[Node]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(
                "\n".join(text for text, _ in statements.lines_of(nodes)),
                "",
                "exec",
                dont_inherit=True,
            )
    except SyntaxError:
        return False
    return True
