"""Removes consecutive statements. Values that are still needed are put in as they were recorded."""

import ast
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, parsed, ran
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy, windows

_WITH_STAND_INS = "the program with stand-ins for their results"
_EARLY = "the function without its last ones, returning early"


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    if granularity >= 2 * len(case.graph.nodes):
        return
    base = Draft(case.graph)
    # What runs compiled comes first, since removing it leaves most of the rest unused.
    blocks = sorted(base.blocks(), key=lambda pair: not any(ran(p).is_compiled for p in pair[1]))
    for holder, block in blocks:
        if isinstance(holder, ast.FunctionDef) and ran(block[-1]).is_compiled:
            yield from _returning_early(case, holder, granularity)
        parts = [part for part in block if hasattr(part, "node") and _is_removable(part)]
        for window in windows(parts, granularity) if 2 * len(parts) > granularity else ():
            names = [part.node.name for part in window]
            for keeps_values in (False, True):
                if draft := _without(Draft(case.graph), names, keeps_values):
                    values = ", and put in stand-ins for what they gave" if keeps_values else ""
                    values = values if len(window) > 1 else values.replace("they", "it")
                    yield from proposed(
                        draft, f"Remove {naming(window)}{values}.", _WITH_STAND_INS * keeps_values
                    )


def _returning_early(case: Case, function: Any, count: int) -> Iterator[Proposal]:
    """Ends the function `count` statements sooner, with the last value that it has by then."""
    kept, gone = function.body[: -count - 1], function.body[-count - 1 :]
    is_returning = isinstance(gone[-1], ast.Return)
    if is_returning and len(gone) > count:
        parameters = [arg.arg for arg in function.args.args if arg.arg != "self"]
        for name in [*parameters[:1], *syntax_names.bound(kept)][-1:]:
            draft = Draft(case.graph)
            draft.remove(draft[part.node.name] for part in gone[:-1])
            draft[gone[-1].node.name].value = ast.Name(name, ast.Load())
            yield from proposed(draft, f"Remove {naming(gone[:-1])}, and return {name}.", _EARLY)


def _is_removable(part: Any) -> bool:
    """A definition goes with its last use."""
    is_method = isinstance(part, ast.FunctionDef) and part.col_offset > 0 and part.name != "forward"
    if ".__init__(" in part.node.target.replace("super().__init__(", ""):
        return False  # it goes with the object that it sets up
    if isinstance(part, ast.Return):  # the caller may well use anything but a plain name
        return isinstance(part.value, ast.Name | ast.Constant | None)
    return is_method or not isinstance(part, (*statements.DEFINITIONS, *statements.IMPORTS))


def _without(draft: Draft, names: list[str], keeps_values: bool) -> Draft | None:
    """Returns None if what is left would surely read something that is gone."""
    window = [draft[name] for name in names]
    scope, first = draft.scope_of(window[0]), window[0]
    marker = ast.copy_location(ast.Pass(), first)
    draft.replace(first, [marker])
    draft.remove(window)
    targets = (t for p in syntax_names.walk(window) for t in getattr(p, "targets", ()))
    stored = {
        t.attr
        for t in syntax_names.walk(targets)
        if isinstance(t, ast.Attribute) and isinstance(t.ctx, ast.Store)
    }
    if not ran(first).is_compiled and stored & syntax_names.attributes_read([draft.tree]) - _stored(
        draft.tree
    ):
        return None
    parameters = (
        [arg.arg for arg in ast.walk(scope.args) if isinstance(arg, ast.arg)]
        if hasattr(scope, "args")
        else []
    )
    earlier = [
        p
        for p in syntax_names.in_scope(scope.body)
        if hasattr(p, "node") and p.lineno < first.lineno
    ]
    known = {
        *parameters,
        *syntax_names.bound(q for p in earlier for q in syntax_names.own_parts(p)),
    }
    later = [
        p
        for p in syntax_names.walk(scope.body)
        if isinstance(p, ast.Name) and (scope is draft.tree or p.lineno > first.lineno)
    ]
    read_later = set(syntax_names.read(later))
    needed = [name for name in dict.fromkeys(syntax_names.bound(window)) if name in read_later]
    values = dict(pair for part in syntax_names.in_scope(window) for pair in ran(part).values)
    if _makes_every_call(window, draft):
        return None
    if not keeps_values:
        return draft if known.issuperset(needed) else None
    if not needed or not all(name in values or name in known for name in needed):
        return None
    draft.replace(
        marker,
        [p for n in needed if n in values for p in _stand_in(draft, scope, n, values[n], known)],
    )
    return draft


def _makes_every_call(window: list[Any], rest: Draft) -> bool:
    is_calling = any(ran(part).compiled_calls for part in syntax_names.walk(window))
    return is_calling and not any(ran(part).compiled_calls for part in rest.statements())


def _stored(tree: ast.AST) -> set[str]:
    return {
        p.attr
        for p in ast.walk(tree)
        if isinstance(p, ast.Attribute) and isinstance(p.ctx, ast.Store)
    } | {"training"}


def _stand_in(draft: Draft, scope: Any, name: str, value: str, known: set[str]) -> list[Any]:
    """A tensor is made outside the function, or the compiler would see that call."""
    if scope is draft.tree or "torch." not in value:
        return parsed(f"{name} = {value}")
    is_taken = name in known or name in syntax_names.bound([*scope.body, *draft.tree.body])
    outside = draft.fresh_name(f"{name}_value") if is_taken else name
    draft.define(f"{outside} = {value}")
    return parsed(f"{name} = {outside}") if is_taken else []


STRATEGY = Strategy(
    "remove_statements",
    "Remove statements",
    __doc__ or "",
    propose,
    granular=True,
    purpose="see whether the bug needs these statements or only their results",
    pseudocode=("for each run of up to n statements:\n    candidate = the program without them"),
)
