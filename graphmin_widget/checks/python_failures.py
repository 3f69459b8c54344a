"""Describes how a Python program failed: by an exception, a graph break, a recompile or a value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from graphmin_widget.checks import comparison, echoes, exceptions
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Difference, Failure, Period, skeleton
from graphmin_widget.runtime.scratch_program import FILE, ScratchProgram

_GUARD = re.compile(r"^\s*- \d+/\d+: (.*?)(?:\s+#.*)?$", re.MULTILINE)


def of_error(error: Exception, during: Period, program: ScratchProgram, check: Check) -> Failure:
    failure = exceptions.describe(error, during)
    text = failure.text.replace(str(program.path), FILE)
    text = echoes.without_run_time_strings(text, error, str(program.path), program.source.text)
    numbers = re.findall(rf'{FILE}"?(?:, line |:)(\d+)', text.partition("\n\nTraceback")[0] or text)
    names = (program.source.lines.get(int(number)) for number in reversed(numbers))
    # Dynamo raises many errors from one line, and the program's own lines move.
    places = (part for part in failure.identity[1:2] if not part.startswith(FILE))
    identity = (failure.identity[0], failure.headline, *places)
    failure = replace(
        failure, text=text, identity=identity, suspects=tuple(dict.fromkeys(filter(None, names)))
    )
    if "recompile" in check.kinds and (guard := _GUARD.search(text)):
        # What a guard checks tells recompiles apart, and the variable that it checks does not.
        reason = re.search(r"\w+ mismatch|___\w+|==|$", guard[1])
        return replace(
            failure,
            kind="recompile",
            title=f"Recompile: {guard[1][:80]}",
            identity=(reason[0] if reason else "",),
            headline="RecompileError",
        )
    if (
        "graph_break" in check.kinds
        and type(error).__module__.startswith("torch._dynamo")
        and during != "eager"
    ):
        reason_line = str(error).strip().partition("\n")[0]
        shown = text.partition(": ")[2].strip().partition("\n")[0]
        return replace(
            failure,
            kind="graph_break",
            title=f"Graph break: {shown[:80]}",
            identity=(skeleton(reason_line),),
        )
    return failure


def rounding_of(value: Any) -> float:
    """A backend's rounding adds up over a program, and there is no float64 run to measure it by."""
    return 0.1 if isinstance(value, torch.Tensor) and value.element_size() < 4 else 0.01


def of_notes(
    actual: Sequence[Any], expected: Sequence[Any], check: Check, uses_backend: bool
) -> Failure | None:
    """Describes the first noted value that differs."""
    for number, (got, want) in enumerate(zip(actual, expected, strict=False), 1):
        least = rounding_of(want) if uses_backend else 0
        if how := comparison.plain_difference(got, want, check.rtol, check.atol, least):
            where = Difference("output", "")
            if isinstance(want, torch.Tensor):
                where = Difference(
                    "output", "", *comparison.plain_tolerances(want, check.rtol, check.atol, least)
                )
            if isinstance(got, str) or isinstance(want, str):  # the `repr` of what was noted
                how = f"{_shown(got)}, expected {_shown(want)}"
            return _mismatch(f"noted value {number}: {how}", where)
    if len(actual) != len(expected):
        return _mismatch(
            f"{len(actual)} values were noted, expected {len(expected)}", Difference("output", "")
        )
    return None


def _shown(noted: Any) -> str:
    text = noted if isinstance(noted, str) else repr(noted)
    return re.sub(echoes.QUOTED, echoes.hidden, text)[:80]


def _mismatch(how: str, where: Difference) -> Failure:
    return Failure(
        "mismatch",
        f"mismatch in {how}",
        "Wrong value from compiled Python",
        ("python",),
        (),
        "run",
        "mismatch",
        where,
    )
