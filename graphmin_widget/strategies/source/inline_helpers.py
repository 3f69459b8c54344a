"""Puts a helper's body where it is called, and a variable's value where it is read once."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, become, parsed, ran
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    base = Draft(case.graph)
    for part in base.statements():
        if isinstance(part, ast.FunctionDef) and _is_straight(part):
            draft = Draft(case.graph)
            if _inline(draft, draft[part.node.name]):  # type: ignore[attr-defined]
                yield from proposed(draft, f"Put the body of {part.name} where it is called.")
    for _, block in base.blocks():
        for part, following in itertools.pairwise(p for p in block if hasattr(p, "node")):
            draft = Draft(case.graph)
            if _merge(draft, draft[part.node.name], draft[following.node.name]):
                yield from proposed(draft, f"Merge {naming([part])} into the next statement.")


def _is_straight(function: ast.FunctionDef) -> bool:
    """True if it ends only at its last statement."""
    leaving = ast.Return | ast.Yield | ast.YieldFrom | ast.Nonlocal | ast.Global
    ends = [p for p in syntax_names.in_scope(function.body) if isinstance(p, leaving)]
    return not function.decorator_list and ends in ([], function.body[-1:])


def _inline(draft: Draft, function: Any) -> bool:
    for caller in draft.statements():
        own = syntax_names.in_scope(syntax_names.own_parts(caller))
        for call in (p for p in own if isinstance(p, ast.Call) and _is_call_of(p, function)):
            given = [call.func.value] if isinstance(call.func, ast.Attribute) else []
            names = [arg.arg for arg in function.args.args]
            values = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
            values |= dict(zip(names, [*given, *call.args], strict=False))
            values |= {each.arg: each.value for each in call.keywords}
            binding = [f"{n} = {ast.unparse(v)}" for n, v in values.items() if ast.unparse(v) != n]
            *body, last = function.body
            is_return = isinstance(last, ast.Return)
            become(call, (last.value if is_return else None) or ast.Constant(None))
            draft.replace(
                caller, [*parsed("\n".join(binding)), *body, *([] if is_return else [last]), caller]
            )
            draft.remove([function])
            return True
    return False


def _is_call_of(call: ast.Call, function: ast.FunctionDef) -> bool:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    return name == function.name and not name.endswith("__") and call not in ast.walk(function)


def _merge(draft: Draft, part: Any, following: Any) -> bool:
    match part:
        case ast.Assign([ast.Name(name)], value) if ran(part).is_compiled or isinstance(
            value, ast.Name | ast.Constant
        ):
            uses = [
                p
                for p in syntax_names.in_scope(syntax_names.own_parts(following))
                if getattr(p, "id", "") == name and isinstance(p.ctx, ast.Load)
            ]
            later = (
                p
                for p in ast.walk(draft.scope_of(part))
                if isinstance(p, ast.Name) and p.lineno > following.lineno
            )
            if len(uses) == 1 and (
                name in syntax_names.bound([following]) or name not in syntax_names.read(later)
            ):
                become(uses[0], value)
                draft.remove([part])
                return True
    return False


STRATEGY = Strategy(
    "inline_helpers",
    "Inline helpers",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs a separate function or variable",
    pseudocode=(
        "for each helper, then each variable that is read once:\n"
        "    candidate = the program with it written in place"
    ),
)
