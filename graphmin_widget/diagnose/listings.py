"""Turns what the compiler reported into listings whose lines name the case's nodes."""

import re

from graphmin_widget._torch.compiler_output import AtenGraph, GeneratedCode, Lines
from graphmin_widget._torch.compiler_steps import StepRaised, StepRan
from graphmin_widget.checks.report import Report
from graphmin_widget.diagnose.culprit import Blame
from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.history.culprit import Listing, ListingLine, Role
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets import target_of

_MOST_LINES = 600
# GCC and Clang quote the line after the message.
_CPP_ERROR = re.compile(r"\.cpp:(\d+):\d+: (?:fatal )?error: (.*)\n(?: *\d+ \| )?(.*)")


def listings_of(blame: Blame, point: Checkpoint) -> tuple[Listing, ...]:
    report, without = blame.report, blame.report_without
    found: dict[Role, Lines] = {"aten": _aten(report), "generated": _code(report)}
    if without:
        found["generated_without"] = _code(without)
    if blame.step and blame.step.kind == "decomposition" and without:
        found |= {"before": _aten(without), "after": _aten(report)}
    for raised in report.all(StepRaised):
        found |= {"before": raised.before} if raised.step == blame.step and raised.before else {}
    for ran in report.all(StepRan):
        if ran.step == blame.step and ran.before:
            found |= {"before": ran.before, "after": ran.after}
    program = Program(point.case, target_of(point.case.settings).source(point.case))
    error = _CPP_ERROR.search(report.failure.text) if report.failure else None
    return tuple(
        _listing(role, lines, program, error if role == "generated" else None)
        for role, lines in found.items()
        if lines
    )


def _aten(report: Report) -> Lines:
    return tuple(line for graph in report.all(AtenGraph) for line in graph.lines)


def _code(report: Report) -> Lines:
    graphs = report.all(GeneratedCode)  # forward, and then backward
    return tuple(line for code in graphs for line in (*code.lines, ("", "")))[:-1]


def _listing(role: Role, lines: Lines, program: Program, error: re.Match[str] | None) -> Listing:
    traces = {trace for _, trace in lines}
    nodes = {trace: tuple(node.name for node in program.nodes_in(trace)) for trace in traces}
    at = _line_of(error, [text for text, _ in lines]) if error else None
    shown = [
        ListingLine(text, nodes[trace], error[2] if error and index == at else "")
        for index, (text, trace) in enumerate(lines[:_MOST_LINES])
    ]
    if len(lines) > _MOST_LINES:
        shown.append(ListingLine(f"# {len(lines) - _MOST_LINES} more lines are left out."))
    return Listing(role, tuple(shown))


def _line_of(error: re.Match[str], texts: list[str]) -> int | None:
    """The error counts lines from the start of its own kernel, and quotes the line."""
    starts = [index for index, text in enumerate(texts) if text.endswith("r'''")]
    quoted = [index for index, text in enumerate(texts) if text.strip() == error[3].strip() != ""]
    places = [start + int(error[1]) - 1 for start in starts] or [0]
    return min(quoted, key=lambda index: min(abs(index - p) for p in places), default=None)
