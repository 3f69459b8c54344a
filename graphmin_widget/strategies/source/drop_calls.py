"""Makes fewer compiled calls, by shortening loops and removing the statements that make them."""

import ast
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, parsed, ran
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy, windows


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    parts = Draft(case.graph).statements()
    for loop in (part for part in parts if isinstance(part, ast.For) and _makes_calls(part)):
        yield from _shortened(case, loop)
    callers = [part for part in parts if ran(part).compiled_calls]
    for kept in _subsets(len(callers)):
        draft, gone = Draft(case.graph), [p for n, p in enumerate(callers) if n not in kept]
        draft.remove(draft[part.node.name] for part in gone)
        yield from proposed(draft, f"Keep only {_calls(kept, len(callers))}.")


def _makes_calls(loop: ast.For) -> bool:
    """The calls may be in a function that the loop calls."""
    return ran(loop).times > 2 and not ran(loop).is_compiled


def _subsets(count: int) -> Iterator[list[int]]:
    """A stale guard needs an early call and a later one, so the first call is kept longest."""
    every = list(range(count))
    if count > 1:
        yield from (every[-1:], every[:1])
    if count > 2:
        yield from ([0, count - 1], every[: (count + 1) // 2], [0, *every[(count + 1) // 2 :]])
    for size in (size for size in (count // 4, 1) if size and 2 < count < 8 * size + 8):
        yield from ([n for n in every if n not in window] for window in windows(every, size))


def _shortened(case: Case, loop: Any) -> Iterator[Proposal]:
    is_literal = isinstance(loop.iter, ast.List | ast.Tuple)
    items = list(map(ast.unparse, loop.iter.elts)) if is_literal else ran(loop).items
    count = len(items) or ran(loop).times - 1
    for kept in _subsets(count):
        draft = Draft(case.graph)
        if items:
            text = f"[{', '.join(items[n] for n in kept)}]"
        elif kept == list(range(kept[0], kept[-1] + 1)):
            text = _sliced(loop.iter, kept[0], kept[-1] + 1)
            if "itertools" not in syntax_names.bound(draft.tree.body):
                draft.define("import itertools")
        else:
            continue
        draft[loop.node.name].iter = parsed(text)[0].value
        draft.forget_work()
        yield from proposed(draft, f"In {naming([loop])}, keep only {_calls(kept, count, 'turn')}.")


def _sliced(items: ast.expr, start: int, stop: int) -> str:
    match items:
        case ast.Call(ast.Attribute(attr="islice"), [inner, ast.Constant(int(first)), _]):
            return _sliced(inner, first + start, first + stop)
    return f"itertools.islice({ast.unparse(items)}, {start}, {stop})"


def _calls(kept: list[int], count: int, word: str = "call") -> str:
    if len(kept) > 3:
        return f"{len(kept)} of the {count} {word}s"
    return f"{word}{'s' if kept[1:] else ''} {' and '.join(str(n + 1) for n in kept)} of {count}"


STRATEGY = Strategy(
    "drop_calls",
    "Drop calls",
    __doc__ or "",
    propose,
    purpose="find the fewest calls that show the bug",
    pseudocode=(
        "for the last call, the first, both, then halves:\n"
        "    candidate = the program with only those calls"
    ),
)
