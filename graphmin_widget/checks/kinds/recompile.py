"""A recompile. What its guard checks tells two apart, and the variable that it checks does not."""

import re

from graphmin_widget import arguments
from graphmin_widget._torch import dynamo_errors
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.whole_script import whole_script
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
)
from graphmin_widget.system.markdown import as_code


def recompile(match: str | None = None) -> Check:
    """Looks for the first recompile: `gw.minimize(model, calls=[...], check=recompile())`."""
    return Check(("recompile",), arguments.pattern("match", match))


def describe(guard: str, text: str) -> Failure:
    checked = re.findall(r"\w+ mismatch|___\w+|==|$", guard)[0]
    title = f"Recompile: {guard[:80]}"
    return Failure("recompile", text, title, (checked,), headline="RecompileError")


def explained(guard: str, text: str) -> str:
    return f"Dynamo compiled the function again, because this guard failed: {as_code(guard)}."


def _python_script(graph: Graph, prelude: list[str], failure: Failure) -> str:
    return whole_script(graph, [*prelude, dynamo_errors.ON_RECOMPILE]).text


KIND = FailureKind(recompile, python_script=_python_script)
