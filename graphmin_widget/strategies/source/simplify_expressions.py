"""Replaces an expression with a part of it, or drops an item, a keyword or a decorator."""

import ast
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import compile_calls, syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, become, parsed, ran
from graphmin_widget.case.whole_script import NOTE
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy, quoting

_LISTS = ("keywords", "decorator_list", "elts", "values")


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    for part in Draft(case.graph).statements():
        for number, (expression, key, index) in enumerate(_changes(part)):
            draft = Draft(case.graph)
            _change(*_changes(draft[part.node.name])[number])
            what = quoting(ast.unparse(_operand(expression, key, index)))
            if index is not None and index < 0:
                yield from proposed(draft, f"Drop {what} from {naming([part])}.")
            else:
                yield from proposed(
                    draft, f"Replace {quoting(ast.unparse(expression))} with {what}."
                )
        statement = part.node.name
        match part:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(kind), "__new__"))):
                draft = Draft(case.graph)
                draft[statement].value = parsed(f"{kind}()")[0].value
                draft.remove(
                    p for p in draft.statements() if p.node.target.endswith(f".__init__({name})")
                )
                yield from proposed(draft, f"Make {name} by calling {kind}.")
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for index, target in enumerate(targets):
                    draft = Draft(case.graph)
                    own = draft[statement]
                    del own.targets[0].elts[index], own.value.elts[index]
                    if len(own.value.elts) == 1:
                        own.targets, own.value = own.targets[0].elts, own.value.elts[0]
                    yield from proposed(
                        draft, f"Drop {quoting(ast.unparse(target))} from {naming([part])}."
                    )


def _changes(statement: Any) -> list[tuple[Any, str, int | None]]:
    """Each names a field that replaces its expression, or by a negative index an item to drop."""
    changes: list[tuple[Any, str, int | None]] = []
    if isinstance(statement, ast.Assign) and "__new__" in statement.node.target:  # type: ignore[attr-defined]
        return changes
    is_unpacking = isinstance(getattr(statement, "targets", [None])[0], ast.Tuple)
    for part in [statement, *syntax_names.walk(syntax_names.own_parts(statement))]:
        if isinstance(part, ast.expr) and not _is_needed(part):
            # A statement that is only a call, or makes a compiled one, must keep a call.
            is_whole = isinstance(statement, ast.Expr) and part is statement.value
            needs_call = is_whole or ran(statement).compiled_calls
            options = ((part, key, index) for key, index in _operands(part))
            changes += [each for each in options if not needs_call or _has_call(_operand(*each))]
        is_shape = isinstance(part, ast.Tuple) and (
            is_unpacking or all(isinstance(p, ast.Constant) for p in part.elts)
        )
        for key in () if is_shape or isinstance(part, ast.JoinedStr) else _LISTS:
            held = getattr(part, key, ())
            if key == "keywords" and _sets_up_a_library(statement, part):
                continue
            members = enumerate(
                held if len(held) > 1 or key in ("keywords", "decorator_list") else (), 1
            )
            changes += [
                (part, key, -n) for n, member in members if getattr(member, "arg", "") != "backend"
            ]
    return changes


def _sets_up_a_library(statement: Any, call: Any) -> bool:
    """Without a keyword, such a call may build a far larger model, or write files."""
    name = ast.unparse(call.func) if isinstance(call, ast.Call) else "torch"
    return not ran(statement).is_compiled and name.partition(".")[0] not in ("torch", "nn")


def _has_call(part: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call) for inner in ast.walk(part))


def _operand(part: Any, key: str, index: int | None) -> Any:
    member = getattr(part, key) if index is None else getattr(part, key)[abs(index) - 1]
    return member.value if key == "func" or isinstance(member, ast.FormattedValue) else member


def _is_needed(part: ast.expr) -> bool:
    is_note = isinstance(part, ast.Call) and getattr(part.func, "id", "") == NOTE
    return (
        is_note or compile_calls.is_compile(part) or isinstance(getattr(part, "ctx", 0), ast.Store)
    )


def _operands(part: Any) -> Iterator[tuple[str, int | None]]:
    fields = {
        ast.BinOp: ("left", "right"),
        ast.IfExp: ("body", "orelse"),
        ast.UnaryOp: ("operand",),
        ast.Subscript: ("value",),
    }
    yield from ((key, None) for key in fields.get(type(part), ()))
    if isinstance(part, ast.JoinedStr):
        fields_in_it = (
            n for n, p in enumerate(part.values, 1) if isinstance(p, ast.FormattedValue)
        )
        yield from (("values", n) for n in fields_in_it)
    if isinstance(part, ast.Call):
        if (
            isinstance(part.func, ast.Attribute)
            and ast.unparse(part.func).partition(".")[0] != "torch"
        ):
            yield "func", None
        plain = (ast.Constant, ast.Starred, ast.Tuple, ast.List)
        yield from (
            ("args", n) for n, arg in enumerate(part.args[:2], 1) if not isinstance(arg, plain)
        )


def _change(part: Any, key: str, index: int | None) -> None:
    if index is not None and index < 0:
        del getattr(part, key)[-index - 1]
        if isinstance(part, ast.Dict):
            del part.keys[-index - 1]
        return
    become(part, _operand(part, key, index))


STRATEGY = Strategy(
    "simplify_expressions",
    "Simplify expressions",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs all of this expression",
    pseudocode=("for each expression:\n    candidate = the program with only a part of it"),
)
