"""Removes code that never ran, and unused imports, classes, members, variables and arguments."""

import ast
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import compile_calls, statements, syntax_names, unused
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, ran
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    groups = {
        "everything that never ran or is never read": [_never_ran, _unread],
        "the statements that never ran": [_never_ran],
        "everything that is never read": [_unread],
    }
    for words, finders in groups.items():
        draft = Draft(case.graph)
        if found := [part for find in finders for part in find(draft)]:
            draft.remove(found)
            yield from proposed(draft, f"Remove {words}.")
    for part in Draft(case.graph).statements():
        if isinstance(part, ast.FunctionDef):
            yield from _without_arguments(case, part)
        elif isinstance(part, statements.IMPORTS) and len(part.names) > 1:
            draft = Draft(case.graph)
            used, own = set(syntax_names.read([draft.tree])), draft[part.node.name]  # type: ignore[union-attr]
            own.names = [alias for alias in own.names if used & {*syntax_names.bound([alias])}]
            yield from proposed(draft, f"Import only what is used in {naming([part])}.")


def _never_ran(draft: Draft) -> list[Any]:
    declarations = ast.Global | ast.Nonlocal | ast.AnnAssign | ast.ExceptHandler
    spared = set(syntax_names.walk(filter(unused.is_special, draft.statements())))
    idle = (part for part in draft.statements() if not ran(part).times and part not in spared)
    return [part for part in idle if not isinstance(part, declarations)]


def _unread(draft: Draft) -> list[Any]:
    return unused.statements_in(draft.tree)


def _without_arguments(case: Case, function: Any) -> Iterator[Proposal]:
    names = [arg.arg for arg in function.args.args if arg.arg not in ("self", "cls", "ctx")]
    for index, name in reversed(list(enumerate(names))):
        if name in syntax_names.read(function.body):
            continue
        draft = Draft(case.graph)
        own, from_end = draft[function.node.name].args, len(names) - index
        del own.args[-from_end]
        if from_end <= len(own.defaults):
            del own.defaults[-from_end]
        for call in _calls_of(function, draft):
            call.keywords = [each for each in call.keywords if each.arg != name]
            del call.args[index : index + 1]
        yield from proposed(draft, f"Drop the unused argument {name} of {function.name}.")


def _calls_of(function: Any, draft: Draft) -> list[ast.Call]:
    """The calls by its name. If there are none, it is reached through a compiled wrapper."""
    calls = [part for part in ast.walk(draft.tree) if isinstance(part, ast.Call)]
    by_name = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == function.name]
    variables = syntax_names.bound(p for p in draft.statements() if isinstance(p, ast.Assign))
    return by_name or [
        call
        for call in calls
        if getattr(call.func, "id", "") in variables or compile_calls.is_compile(call.func)
    ]


STRATEGY = Strategy(
    "drop_unused",
    "Drop unused code",
    __doc__ or "",
    propose,
    purpose="clear away what plays no part",
    pseudocode=(
        "for what never ran or is never read, then each unused argument:\n"
        "    candidate = the program without it"
    ),
)
