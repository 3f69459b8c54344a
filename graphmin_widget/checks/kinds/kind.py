"""What a kind of failure says about itself, and what it is given to work with."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from graphmin_widget.case.case import Case
from graphmin_widget.case.graph import Graph
from graphmin_widget.case.literals import Printer
from graphmin_widget.case.whole_script import whole_script
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Difference, Failure, skeleton
from graphmin_widget.checks.properties import Properties
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime.observation import Observation
from graphmin_widget.runtime.program import Program


@dataclass(frozen=True)
class Results:
    """Of a case that ran to its end."""

    case: Case
    check: Check
    actual: Observation
    expected: Observation | None  # from the reference, if there is one
    properties: list[Properties]  # of the reference and of the compiled run, if they are compared
    runs: int  # how many times the graph ran on the same tensors
    emit: Emit


class ScriptParts(Protocol):
    """The pieces of a graph's script, from which a kind and a target make its ending."""

    case: Case
    check: Check
    failure: Failure
    printer: Printer
    arguments: str  # those of `fn`, with commas between
    timeout: float

    @property
    def input_lines(self) -> list[str]: ...

    def call(self, function: str) -> list[str]:
        """The lines that call `function` on the inputs, and run backward if the case does."""

    def in_blocks(self, lines: list[str]) -> list[str]:
        """The lines inside the case's grad and autocast blocks."""

    def compiled(self) -> str:
        """The expression that compiles `fn`."""

    def compiled_run(self) -> list[str]:
        """The lines from making the inputs to calling the compiled function."""

    def run_function(self, result: str) -> list[str]:
        """Defines `run(f)`, which calls `f` on new inputs and returns the expression `result`."""

    def both_runs(self) -> list[str]:
        """The lines that set `expected` and `actual` by calling `run`."""

    def value_at(self, where: Difference) -> str:
        """The expression for an output, an input or a gradient, after the call."""


def says_headline(failure: Failure, status: int, output: str) -> bool:
    return status != 0 and failure.headline in skeleton(output)


@dataclass(frozen=True)
class FailureKind:
    """Two failures of a kind are the same if the `identity` that it gives them is."""

    check: Callable[..., Check] = Check  # the public function in `gw.checks`

    # How it is seen. A block's list is read once the block has ended.
    while_running: Callable[[Program], contextlib.AbstractContextManager[list[Any]]] | None = None
    in_results: Callable[[Results], list[Failure]] = lambda results: []

    # How its script ends: for a graph, and for Python source with the lines to put first.
    ending: Callable[[ScriptParts], list[str]] = lambda script: script.compiled_run()
    python_script: Callable[[Graph, list[str], Failure], str] = lambda graph, prelude, _: (
        whole_script(graph, prelude).text
    )
    needs_a_compile: bool = False  # so its script must not load one from a cache
    is_shown_by: Callable[[Failure, int, str], bool] = says_headline  # a script's status and output


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]
