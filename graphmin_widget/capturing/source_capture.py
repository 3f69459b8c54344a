"""Makes a case of Python statements from the user's script, or from calls of their model."""

import ast
from collections.abc import Sequence
from pathlib import Path

from graphmin_widget.capturing.call import Call
from graphmin_widget.case import statements
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.runtime.call_script import CallScript
from graphmin_widget.runtime.stand_ins import NoExpression
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter


def from_script(path: Path, arguments: Sequence[str], device: str, most_calls: int) -> Case:
    tree = ast.parse(path.read_bytes())
    for index, part in enumerate(tree.body):
        if (
            isinstance(part, ast.AnnAssign) and part.value
        ):  # a function may have to declare it global
            tree.body[index] = ast.copy_location(ast.Assign([part.target], part.value), part)
    if arguments:
        first = sum(getattr(part, "module", "") == "__future__" for part in tree.body)
        place = first + bool(first and ast.get_docstring(tree))
        tree.body[place:place] = ast.parse(f"import sys; sys.argv[1:] = {list(arguments)!r}").body
    settings = Settings(statements.BACKEND, device=device, most_calls=most_calls)
    return Case(statements.graph_of(tree, path=str(path)), {}, settings)


def from_call(call: Call) -> Case:
    script, settings, target = CallScript(), call.settings, target_of(call.settings)
    try:
        script.configure(settings)
        if isinstance(target, Exporter):
            shapes = {} if call.dynamic_shapes is None else {"dynamic_shapes": call.dynamic_shapes}
            script.add_export(
                call.model, call.args, call.kwargs, target.export_options | shapes, settings.state
            )
        else:
            callee = script.callee(call.model)
            callee = callee if call.in_parts else script.compiled(callee, settings.compile_keywords)
            for args, kwargs in call.sequence:
                given = script.arguments(call.model, args, kwargs)
                script.add(f"{callee}({', '.join(given)})", settings.state)
    except NoExpression as error:
        raise statements.NotShrinkable(
            f"it needs {error}, which cannot be written as source"
        ) from None
    graph = statements.graph_of(script.tree(), script.builder.places)
    return Case(graph, {}, Settings(statements.BACKEND, device=settings.device))
