"""Prints a case of Python statements as the program that is run, in queries and in scripts."""

import ast
from collections import Counter

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.graph import Graph, Node
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.source import FunctionSource, source_of_lines
from graphmin_widget.case.statements import Line

NOTE, NOTED, RUN = "note_", "noted_", "run_"
_NOTE = f"""\
def {NOTE}(value):
    for leaf in torch.utils._pytree.tree_leaves(value):
        is_numeric = isinstance(leaf, (torch.Tensor, float))
        {NOTED}.append(torch.as_tensor(leaf).detach().clone() if is_numeric else repr(leaf))
    return value"""
_SEEDS = {"random": "random.seed", "numpy": "numpy.random.seed", "torch": "torch.manual_seed"}


def has_notes(graph: Graph) -> bool:
    """A program that gives a wrong result passes the values to compare to `note_`."""
    return any(f"{NOTE}(" in node.target for node in graph.nodes)


def has_backend(graph: Graph) -> bool:
    """False if Dynamo only traces, so that the results must equal those of eager mode."""
    ran = (node.facts.ran for node in graph.nodes if node.facts.ran)
    return any(each.uses_backend for each in ran)


def whole_script(
    graph: Graph, prelude: list[str], block: str = "", is_function: bool = False
) -> FunctionSource:
    """With notes, the program becomes a function that returns them, so that it can run twice."""
    tree, blocks = statements.tree_of(graph), statements.blocks(graph)
    is_function |= has_notes(graph)
    fixed = _fixed(tree, is_function or bool(block))
    lines: list[Line] = []
    for part, nodes in zip(tree.body, blocks, strict=True):
        lines += _spaced(part, nodes, 0) if part in fixed else []
    libraries = [name for name in _SEEDS if name == "torch" or _is_imported(name, tree)]
    present = {text for text, _ in lines}
    imports = [(f"import {name}", None) for name in libraries if f"import {name}" not in present]
    first = sum(text.startswith("from __future__") for text, _ in lines)
    lines[first:first] = imports
    opening = [f"{_SEEDS[name]}({SEED})" for name in libraries]
    lines += _plain(["", *prelude])
    if is_function:
        shared = ", ".join([NOTED, *_globals(tree, fixed)])
        inside = (f"    {text}" for text in [f"global {shared}", f"{NOTED} = []", *opening])
        noting = ["", "", *_NOTE.split("\n")] if has_notes(graph) else []
        lines += _plain([*noting, "", "", f"def {RUN}():", *inside])
    else:
        lines += _plain([*opening, *filter(None, [block])])
    for part, nodes in zip(tree.body, blocks, strict=True):
        lines += [] if part in fixed else _spaced(part, nodes, int(is_function or bool(block)))
    lines += _plain(
        [f"    return {NOTED}"] if is_function else ["    pass"] * (lines[-1][0] == block != "")
    )
    return source_of_lines(_without_extra_blanks(lines), {}, Printer())


def _fixed(tree: ast.Module, hoists: bool) -> list[ast.stmt]:
    """What stays at the top of the file: the first imports, and definitions that hold no state."""
    fixed: list[ast.stmt] = []
    counts = Counter(syntax_names.bound(tree.body))
    changed = {
        getattr(p.value, "id", "")
        for p in ast.walk(tree)
        if isinstance(p, ast.Attribute) and isinstance(p.ctx, ast.Store)
    }
    for index, part in enumerate(tree.body):
        if isinstance(part, statements.IMPORTS):
            is_fixed = index == len(fixed) or (hoists and syntax_names.bound([part]) == ["*"])
        elif hoists and isinstance(part, statements.DEFINITIONS):
            members = part.body if isinstance(part, ast.ClassDef) else []
            headers = [p for each in (part, *members) for p in syntax_names.own_parts(each)]
            is_fixed = (
                not part.decorator_list
                and (counts[part.name] == 1 and part.name not in changed)
                and all(
                    isinstance(member, (*statements.DEFINITIONS, ast.Pass)) for member in members
                )
                and (counts.keys() & syntax_names.read(headers)) <= set(syntax_names.bound(fixed))
            )
        else:
            is_fixed = False
        fixed += [part] if is_fixed else []
    return fixed


def _globals(tree: ast.Module, fixed: list[ast.stmt]) -> list[str]:
    """Dynamo guards a global and a closure differently, so globals must stay globals."""
    functions = (p for p in ast.walk(tree) if isinstance(p, (*statements.DEFINITIONS, ast.Lambda)))
    used = {name for function in functions for name in syntax_names.free(function)}
    moved = syntax_names.bound(part for part in tree.body if part not in fixed)
    imported = syntax_names.bound(p for p in tree.body if isinstance(p, statements.IMPORTS))
    return [name for name in dict.fromkeys(moved) if name in used or name in imported]


def _is_imported(library: str, tree: ast.Module) -> bool:
    aliases = (part for part in ast.walk(tree) if isinstance(part, ast.alias))
    return any(alias.name.partition(".")[0] == library for alias in aliases)


def _spaced(part: ast.stmt, nodes: list[Node], indent: int) -> list[Line]:
    gap = _plain([""] * (2 - indent)) if isinstance(part, statements.DEFINITIONS) else []
    lines = statements.lines_of(nodes, indent)
    starts = (n for n in range(len(lines) - 1, 1, -1) if lines[n][1] != lines[n - 1][1])
    for index in [n for n in starts if lines[n][0].lstrip().startswith(("def ", "@"))]:
        lines.insert(index, ("", None))
    return [*gap, *lines, *gap]


def _plain(texts: list[str]) -> list[Line]:
    return [(text, None) for text in texts]


def _without_extra_blanks(lines: list[Line]) -> list[Line]:
    kept = [
        line
        for n, line in enumerate(lines)
        if any(text for text, _ in lines[max(n - 2, 0) : n + 1])
    ]
    while not kept[-1][0]:
        kept.pop()
    return kept
