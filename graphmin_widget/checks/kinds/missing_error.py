"""Compiled code that goes on where eager mode raises."""

from dataclasses import replace

from graphmin_widget import arguments
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.whole_script import RUN, whole_script
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    ScriptParts,
)

_MISSING_ERROR = """
def raises():
    try:
        {run}()
    except Exception as error:
        return error


with torch.compiler.set_stance("force_eager"):
    expected = raises()
assert not expected or raises(), f"missing error: only eager mode raises {{expected!r}}"
"""


def missing_error(match: str | None = None) -> Check:
    """Looks for compiled code that goes on where eager mode raises: `check=missing_error()`."""
    return Check(("missing_error",), arguments.pattern("match", match))


def as_missing(failure: Failure) -> Failure:
    """Describes compiled code that did not raise `failure`, the exception of eager mode."""
    return replace(
        failure,
        kind="missing_error",
        text=f"missing error: the compiled code ran, but eager mode raises {failure.text}",
        title=f"No error, where eager mode raises {failure.title}",
        during="run",
        headline="missing error",
    )


def _ending(script: ScriptParts) -> list[str]:
    return [
        *script.run_function(""),
        "def error_of(f):",
        "    try:",
        "        run(f)",
        "    except Exception as error:",
        "        return error",
        "",
        "",
        "expected = error_of(fn)",
        f"actual = error_of({script.compiled()})",
        'assert actual or not expected, f"missing error: only eager mode raises {expected!r}"',
    ]


def _python_script(graph: Graph, prelude: list[str], failure: Failure) -> str:
    text = whole_script(graph, prelude, is_function=True).text
    return f"{text}\n{_MISSING_ERROR.format(run=RUN)}"


KIND = FailureKind(missing_error, ending=_ending, python_script=_python_script)
