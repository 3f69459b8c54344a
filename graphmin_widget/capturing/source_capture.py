"""Makes a case of Python statements from the user's script, or from calls of their model."""

import ast
import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.case import statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.restoring import Everything, Restorer
from graphmin_widget.case.settings import Launch, Settings
from graphmin_widget.checks import tolerances
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime.call_context import CallContext
from graphmin_widget.runtime.call_script import CallScript
from graphmin_widget.runtime.stand_ins import NoExpression
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter


def from_script(
    launch: Launch, arguments: Sequence[str], package: str, device: str, most_calls: int
) -> Case:
    try:
        tree = ast.parse(Path(launch.file).read_bytes())
    except (OSError, SyntaxError) as error:
        raise statements.NotShrinkable(f"its file can no longer be read ({error})") from None
    for relative in (p for p in ast.walk(tree) if isinstance(p, ast.ImportFrom) and p.level):
        with contextlib.suppress(ImportError):
            name = "." * relative.level + (relative.module or "")
            relative.module, relative.level = importlib.util.resolve_name(name, package), 0
    for index, part in enumerate(tree.body):
        # A function may have to declare it global.
        if isinstance(part, ast.AnnAssign) and part.value:
            tree.body[index] = ast.copy_location(ast.Assign([part.target], part.value), part)
    if arguments:
        first = sum(getattr(part, "module", "") == "__future__" for part in tree.body)
        place = first + bool(first and ast.get_docstring(tree))
        tree.body[place:place] = ast.parse(f"import sys; sys.argv[1:] = {list(arguments)!r}").body
    settings = Settings(statements.BACKEND, device=device, most_calls=most_calls, launch=launch)
    return Case(statements.graph_of(tree, path=launch.file), {}, settings)


def emit_from_call(source: Call | PackedCall, arguments: Any, emit: Emit) -> None:
    """The job for a call that only a worker may open."""
    with opened(source) as (call, _):
        try:
            emit(from_call(call, arguments))
        except statements.NotShrinkable as error:
            emit(error)


def from_call(call: Call, arguments: Any = None) -> Case:
    """For an export, the program checks it on `arguments`, which are recorded, if there are any."""
    script, settings, target = CallScript(), call.settings, target_of(call.settings)
    try:
        script.configure(settings)
        if isinstance(target, Exporter):
            _write_export(script, call, target, arguments)
        else:
            callee = script.callee(call.model)
            callee = callee if call.in_parts else script.compiled(callee, settings.compile_keywords)
            contexts = call.contexts or [CallContext(settings.state, {})] * len(call.sequence)
            for (args, kwargs), context in zip(call.sequence, contexts, strict=True):
                given = script.arguments(call.model, args, kwargs)
                script.restore(context, contexts)
                script.add(f"{callee}({', '.join(given)})", context.state)
    except NoExpression as error:
        why = f"it needs {error}, which cannot be written as source"
        raise statements.NotShrinkable(why) from None
    graph = statements.graph_of(script.tree(), script.builder.places)
    return Case(graph, {}, Settings(statements.BACKEND, device=settings.device))


def _write_export(script: CallScript, call: Call, target: Exporter, arguments: Any) -> None:
    builder, state = script.builder, call.settings.state
    shapes = {} if call.dynamic_shapes is None else {"dynamic_shapes": call.dynamic_shapes}
    if arguments is None:
        script.add_export(call.model, call.args, call.kwargs, target.export_options | shapes, state)
        return
    model, printer = script.exportable(call.model), Printer()
    example = "".join(f"{text.strip()}, " for text in script.arguments(call.model, call.args, {}))
    keywords = ({"kwargs": call.kwargs} if call.kwargs else {}) | shapes
    given = ", ".join(filter(None, [model, f"({example})", builder.arguments((), keywords)]))
    *steps, last = target.deploy_lines(printer, given)
    builder.lines += [f"import {module}" for module in printer.imports]
    for step in [*steps, f"deployed = {last.removeprefix('return ')}"]:
        script.add(step, state)
    args, kwargs = Restorer(arguments, Everything()).restore(arguments)
    passed = ", ".join(script.arguments(call.model, args, kwargs))
    leaves, limit = "torch.utils._pytree.tree_leaves", tolerances.of_dtype(torch.float32).unmeasured
    results = ", ".join(f"{leaves}({callee}({passed}))" for callee in ("deployed", model))
    limits = f"rtol={limit}, atol={limit / 10}, msg='mismatch: {{}}'.format"
    script.add(f"torch.testing.assert_close({results}, {limits})", state)
