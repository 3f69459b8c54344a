"""Replaces an object with its value, a module with a function, and a stack with one layer."""

import ast
import builtins
import copy
from collections.abc import Iterator
from typing import Any

from graphmin_widget.case import statements, syntax_names
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, become, parsed
from graphmin_widget.strategies.source.proposing import naming, proposed
from graphmin_widget.strategies.strategy import Proposal, Strategy, quoting

_MOST_VALUES = 2  # to try for one attribute


def propose(case: Case, granularity: int) -> Iterator[Proposal]:
    base = Draft(case.graph)
    for number, stack in enumerate(_stacks(base)):
        for index, layer in enumerate(_layers(stack)):
            draft = Draft(case.graph)
            own = _stacks(draft)[number]
            become(own, _layers(own)[index])
            sentence = f"Replace {quoting(ast.unparse(stack))} with {quoting(ast.unparse(layer))}."
            yield from proposed(draft, sentence, "the program with one layer for the stack")
    for name in dict.fromkeys(read.attr for read in _reads(base)):
        for index in range(min(len(_values(base, name)), _MOST_VALUES)):
            draft = Draft(case.graph)
            _put_in(draft, name, *_values(draft, name)[index])
            yield from proposed(draft, f"Use the value of .{name} without its object.")
    for part in base.statements():
        if isinstance(part, ast.ClassDef) and _only_forward(part):
            draft = Draft(case.graph)
            _as_function(draft, draft[vars(part)["node"].name])
            yield from proposed(
                draft, f"Make {part.name} a function.", "the program with a function for the module"
            )
        elif type(part) is ast.For and not any(hasattr(each, "node") for each in part.body):
            draft = Draft(case.graph)
            draft.replace(draft[vars(part)["node"].name], parsed(f"list({ast.unparse(part.iter)})"))
            yield from proposed(
                draft,
                f"Replace the empty loop {naming([part])} with a list.",
                "the program without the empty loop",
            )


def _stacks(draft: Draft) -> list[Any]:
    return [part for part in ast.walk(draft.tree) if _layers(part)]


def _layers(part: Any) -> list[Any]:
    match part:
        case ast.Call(function, [ast.Starred(ast.ListComp(layer) | ast.GeneratorExp(layer))]):
            return [layer] if ast.unparse(function).endswith("Sequential") else []
        case ast.Call(function, [_, _, *_] as layers) if ast.unparse(function).endswith(
            "Sequential"
        ):
            return [layer for layer in layers[2:] if not isinstance(layer, ast.Starred)]
        case ast.ListComp(ast.Call() as layer, [ast.comprehension(ast.Name(counter))]):
            return [] if counter in syntax_names.read([layer]) else [ast.List([layer], ast.Load())]
    return []


def _reads(draft: Draft) -> list[ast.Attribute]:
    """Those of the program's own objects, and not of the modules that it imports."""
    imported = syntax_names.bound(
        p for p in draft.statements() if isinstance(p, statements.IMPORTS)
    )
    return [
        part
        for part in ast.walk(draft.tree)
        if isinstance(part, ast.Attribute)
        and isinstance(part.ctx, ast.Load)
        and ast.unparse(part).partition(".")[0] not in imported
    ]


def _values(draft: Draft, name: str) -> list[tuple[Any, Any]]:
    """What the attribute may hold, each with the statement that only sets it, if there is one."""
    found: list[tuple[Any, Any]] = []
    for part in draft.statements():
        match part:
            case ast.Assign([ast.Attribute(attr=attribute)], value) if attribute == name:
                found.append((value, part))
            case ast.Assign([ast.Name(field)], value) | ast.AnnAssign(ast.Name(field), value=value):
                is_member = field == name and isinstance(draft.scope_of(part), ast.ClassDef)
                found += [(value, part)] if is_member and value else []
            case ast.Expr(
                ast.Call(ast.Attribute(attr="register_buffer"), [ast.Constant(key), value])
            ):
                found += [(value, part)] if key == name else []
            case ast.Expr(ast.Call(ast.Attribute(attr="add_argument"), flags, options)):
                if any(
                    str(getattr(f, "value", "")).lstrip("-").replace("-", "_") == name
                    for f in flags
                ):
                    given = [each.value for each in options if each.arg == "default"]
                    found += [(value, part) for value in given or map(ast.Constant, (True, False))]
    passed = (p for p in ast.walk(draft.tree) if isinstance(p, ast.keyword) and p.arg == name)
    found = [(each.value, None) for each in passed if isinstance(each.value, ast.Constant)] + found
    known = {*syntax_names.bound(draft.tree.body), *dir(builtins)}
    return [pair for pair in found if known.issuperset(syntax_names.read([pair[0]]))]


def _put_in(draft: Draft, name: str, value: Any, setter: Any) -> None:
    reads = [read for read in _reads(draft) if read.attr == name]
    if not isinstance(value, ast.Constant):  # every reader must get the same object
        variable = draft.fresh_name(name)
        top = next(p for p in draft.tree.body if setter in ast.walk(p))
        draft.replace(top, [*parsed(f"{variable} = {ast.unparse(value)}"), top])
        value = ast.Name(variable, ast.Load())
    draft.remove([setter])
    for read in reads:
        become(read, copy.copy(value))


def _only_forward(kind: ast.ClassDef) -> bool:
    match [part for part in kind.body if not _does_nothing(part)]:
        case [ast.FunctionDef("forward", ast.arguments(args=[own, *_]), body)]:
            return own.arg not in syntax_names.read(body)
    return False


def _does_nothing(part: Any) -> bool:
    is_constructor = isinstance(part, ast.FunctionDef) and part.name == "__init__"
    return is_constructor and all(
        ast.unparse(p) in ("pass", "super().__init__()") for p in part.body
    )


def _as_function(draft: Draft, kind: Any) -> None:
    function = next(part for part in kind.body if not _does_nothing(part))
    function.name = draft.fresh_name(kind.name.lower())
    del function.args.args[0]
    draft.replace(kind, [function])
    for part in reversed(list(ast.walk(draft.tree))):  # from the inside out
        match part:
            case ast.Call(ast.Name(kind.name) | ast.Attribute(ast.Name(kind.name), "__new__")):
                become(part, ast.Name(function.name, ast.Load()))
            case ast.Call(ast.Attribute(ast.Name(function.name) as made, "eval" | "train" | "to")):
                become(part, made)
    for part in draft.statements():
        match part:
            case ast.Assign([ast.Name(name)], ast.Name(function.name)):
                draft.remove(
                    p for p in draft.statements() if ast.unparse(p).endswith(f".__init__({name})")
                )


STRATEGY = Strategy(
    "plain_objects",
    "Plain objects",
    __doc__ or "",
    propose,
    purpose="see whether the bug needs the object or only what it holds",
    pseudocode=(
        "for each stack, attribute and module:\n    candidate = the program with the value for "
        "the attribute"
    ),
)
