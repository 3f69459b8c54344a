"""Replaces a branch, a loop or a block with the statements that ran in it."""

import ast
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, parsed, ran
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for part in Draft(case.graph).statements():
        for number in range(len(_paths(part))):
            draft = Draft(case.graph)
            own = draft[part.node.name]
            draft.replace(own, _paths(own)[number])
            yield from proposed(draft, f"Replace {naming([part])} with the path that it took.")


def _paths(part: Any) -> list[list[Any]]:
    match part:
        case ast.If() | ast.While():
            return [block for block in (part.body, part.orelse) if any(ran(p).times for p in block)]
        case ast.For(iter=ast.List([item]) | ast.Tuple([item])):
            return [[*_assignments(part.target, item), *part.body]]
        case ast.For() if items := ran(part).items:
            ends = (parsed(item)[0].value for item in dict.fromkeys([items[0], items[-1]]))
            return [[*_assignments(part.target, item), *part.body] for item in ends]
        case ast.For():
            first = parsed(f"next(iter({ast.unparse(part.iter)}))")[0].value
            return [[*_assignments(part.target, first), *part.body]]
        case ast.With():
            return [part.body]
        case ast.Try():
            handled = (each.body for each in part.handlers if any(ran(p).times for p in each.body))
            return [[*part.body, *part.orelse, *part.finalbody], *handled]
    return []


def _assignments(target: ast.expr, value: ast.expr) -> list[Any]:
    return parsed(f"{ast.unparse(target)} = {ast.unparse(value)}")


STRATEGY = Strategy(
    "take_path",
    "Take the path",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs the branch or only what ran in it",
    pseudocode=(
        "for each if, loop, with and try:\n    candidate = the program with only what ran in it"
    ),
)
