"""Keeps an edit from turning a statement that acts outside the process into something new."""

import ast
import functools
import re
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.graph import Graph

# Native code writes files unseen, so these are known by name as well as by what they did.
_ACTING = re.compile(
    r"(shutil|subprocess|requests|socket|urllib)\.[\w.]+|os\.(system|popen|exec\w*|spawn\w*|kill\w*)"
    r"|(.*\.)?(save\w*|\w+_save|dump|write\w*|to_(csv|json|parquet|pickle)|tofile|push_to_hub"
    r"|unlink|rmdir|rmtree|mkdir|makedirs|touch|chmod)|os\.(remove|rename|replace)"
)


def acts_outside(statement: Any) -> bool:
    ran = statement.node.facts.ran if hasattr(statement, "node") else None
    calls = syntax_names.walk(syntax_names.own_parts(statement))
    return bool(ran and ran.actions) or any(
        isinstance(call, ast.Call) and _is_acting(call) for call in calls
    )


@functools.lru_cache(maxsize=1)
def needed_by_actions(graph: Graph) -> dict[str, set[str]]:
    """For each such statement, the statements that must stay as they are while it stays."""
    tree = statements.tree_of(graph)
    parts = list(_with_parents(tree, ()))
    found = {}
    for part, parents in parts:
        if acts_outside(part):
            found[part.node.name] = {each.node.name for each in _slice([part, *parents], parts)}
    return found


def _is_acting(call: ast.Call) -> bool:
    name = ast.unparse(call.func)
    if name.rpartition(".")[2] == "open":
        texts = (c.value for c in ast.walk(call) if isinstance(c, ast.Constant))
        return any(re.fullmatch(r"[wax][bt+]*|r[bt]?\+b?", str(text)) for text in texts)
    return bool(_ACTING.fullmatch(name)) and not name.endswith("save_for_backward")


def _with_parents(holder: ast.AST, parents: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    for part in ast.iter_child_nodes(holder):
        if hasattr(part, "node"):
            yield part, parents
            yield from _with_parents(part, (*parents, part))


def _slice(start: list[Any], parts: list[tuple[Any, Any]]) -> set[Any]:
    """The statements that bind or change a name that `start` reads, however indirectly."""
    found, names = set(start), set[str]()
    while True:
        names.update(syntax_names.read(p for each in found for p in syntax_names.own_parts(each)))
        more = {
            each
            for part, parents in parts
            if not names.isdisjoint(_changed_by(part, parents))
            for each in (part, *parents)
        }
        if more <= found:
            return found
        found |= more


def _changed_by(part: Any, parents: tuple[Any, ...]) -> set[str]:
    names = {each.name for each in (part, *parents) if isinstance(each, statements.DEFINITIONS)}
    names.update(syntax_names.bound(syntax_names.own_parts(part)))
    targets = [*getattr(part, "targets", ()), *filter(None, [getattr(part, "target", None)])]
    if isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
        targets += [part.value.func] if isinstance(part.value.func, ast.Attribute) else []
    return (names | set(syntax_names.read(targets))) - {"torch"}
