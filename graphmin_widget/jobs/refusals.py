"""The job that removes from a program the statements that confinement refuses."""

import ast
import sqlite3
import subprocess
import sys
from dataclasses import replace
from typing import Any

from graphmin_widget._torch import config
from graphmin_widget.case.case import Case
from graphmin_widget.case.draft import Draft, graph_after
from graphmin_widget.case.whole_script import whole_script
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import global_state
from graphmin_widget.runtime.scratch_program import in_scratch
from graphmin_widget.runtime.source_trace import SourceTrace
from graphmin_widget.system.confinement import REFUSAL

_SKIPPING = "try:\n    pass\nexcept Exception:\n    if not skips_({}):\n        raise"
_ACTING = (
    ast.Expr | ast.Assign | ast.AugAssign | ast.With | ast.For | ast.If | ast.Return | ast.Assert
)
_FROM_OUTSIDE = OSError, sqlite3.Error, subprocess.SubprocessError


def remove(case: Case, emit: Emit) -> None:
    """If there are any, it emits the case without them and without what depends on them."""
    refused: set[str] = set()
    with (
        global_state.applied(case.settings),
        config.restored(),
        in_scratch(case, whole_script(case.graph, [])) as program,
    ):

        def skips(line: int) -> bool:
            error = sys.exception()
            is_refused = isinstance(error, _FROM_OUTSIDE) or REFUSAL.search(repr(error))
            follows = refused and isinstance(error, NameError | AttributeError)
            if (name := program.source.lines.get(line)) and (is_refused or follows):
                refused.add(name)
            return name in refused

        def rewrite(tree: ast.Module, scope: dict[str, Any]) -> None:
            scope["skips_"] = skips
            _make_skippable(tree)

        program.rewrite = rewrite
        try:
            SourceTrace(program).run()
        finally:
            if refused:
                draft = Draft(case.graph)
                draft.remove(draft[name] for name in refused if name in draft)
                emit(replace(case, graph=graph_after(case.graph, draft.tree)))


def _make_skippable(holder: Any) -> None:
    """What the program itself may handle is left to it."""
    for field in ("body", "handlers", "orelse", "finalbody"):
        block = getattr(holder, field, None)
        if not isinstance(block, list) or (field == "body" and getattr(holder, "handlers", None)):
            continue
        for index, part in enumerate(block):
            _make_skippable(part)
            if isinstance(part, _ACTING):
                block[index] = guard = ast.parse(_SKIPPING.format(part.lineno)).body[0]
                for each in ast.walk(guard):
                    ast.copy_location(each, part)
                guard.body = [part]  # type: ignore[attr-defined]
