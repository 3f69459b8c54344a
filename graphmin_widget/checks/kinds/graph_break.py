"""A graph break. Two are the same if Dynamo's reasons have the same words."""

import re

from graphmin_widget import arguments
from graphmin_widget._torch import dynamo_errors
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.whole_script import whole_script
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, skeleton
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
)


def graph_break(match: str | None = None) -> Check:
    """Looks for the first graph break, and shrinks the Python to the lines that cause it."""
    return Check(("graph_break",), arguments.pattern("match", match))


def describe(reason: str, text: str) -> Failure:
    words = skeleton(reason)
    return Failure("graph_break", text, f"Graph break: {reason[:80]}", (words,), headline=words)


def explained(reason: str, text: str) -> str:
    """Dynamo's own explanation, with its first hint."""
    why, hint = (re.search(f"{word}: (.*)", text) for word in ("Explanation", "Hint"))
    return f"{(why[1] if why else reason).rstrip('. ')}." + (
        f" Its hint: {hint[1]}" if hint else ""
    )


def _python_script(graph: Graph, prelude: list[str], failure: Failure) -> str:
    return whole_script(graph, prelude, dynamo_errors.ON_GRAPH_BREAK).text


KIND = FailureKind(graph_break, python_script=_python_script)
