"""Describes how a Python program failed: by an exception, a graph break, a recompile or a value."""

import re
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphmin_widget._torch import graph_hooks
from graphmin_widget._torch.dynamo_events import DynamoEvent
from graphmin_widget.checks import comparison, echoes
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Difference, Failure, Period
from graphmin_widget.checks.kinds import exception, graph_break, recompile
from graphmin_widget.runtime.scratch_program import FILE, ExitedBadly, ScratchProgram

OWN_CHECK = "own check"  # the identity of a program's `assert` or `sys.exit`
_LAST_GUARD = "The last guard to fail: "


def of_error(error: Exception, during: Period, program: ScratchProgram, check: Check) -> Failure:
    frames = list(traceback.walk_tb(error.__traceback__))
    failure = _in_program(exception.describe(error, during), frames, program)
    if "graph_break" in check.kinds and graph_hooks.is_compilers_error(error):  # under fullgraph
        return _in_program(of_event(DynamoEvent("graph_break", str(error), ())), frames, program)
    if isinstance(error, ExitedBadly):
        title = "The program exits with an error only when it is compiled"
        return replace(failure, title=title, identity=(OWN_CHECK, "exit"), headline="")
    if isinstance(error, AssertionError) and _is_own_check(frames, program):
        title = "The program's own check fails only when it is compiled"
        return replace(failure, title=title, identity=(OWN_CHECK, failure.headline))
    # Dynamo raises many errors from one line, and the program's own lines move.
    places = (part for part in failure.identity[1:2] if not part.startswith(FILE))
    return replace(failure, identity=(failure.identity[0], failure.headline, *places))


def of_event(event: DynamoEvent, program: ScratchProgram | None = None) -> Failure:
    """A function that runs uncompiled is shrunk as the recompile or the break that caused it."""
    guard = event.reason if event.kind == "recompile" else event.reason.partition(_LAST_GUARD)[2]
    places = "".join(f'\n  File "{file}", line {line}' for file, line in event.stack)
    text = f"{event.reason.strip()}\n\nfrom user code:{places}" if places else event.reason.strip()
    failure = (recompile if guard else graph_break).describe(
        _first_line(guard or event.reason), text
    )
    return _in_program(failure, list(traceback.walk_stack(None)), program) if program else failure


def reason_of(failure: Failure) -> str:
    """Why Dynamo broke the graph or compiled again, with its first hint. Otherwise ""."""
    kind = {"graph_break": graph_break, "recompile": recompile}.get(failure.kind)
    return kind.explained(_first_line(failure.text), failure.text) if kind else ""


def _first_line(reason: str) -> str:
    return reason.strip().partition("\n")[0].partition("  #")[0].strip()


def is_vague(failure: Failure) -> bool:
    """True if it says only that something is wrong, so that a finding's title says more."""
    return failure.identity[:1] in ((OWN_CHECK,), ("python",))


def of_notes(
    actual: Sequence[Any], expected: Sequence[Any], check: Check, uses_backend: bool
) -> Failure | None:
    """Describes the first noted value that differs."""
    for number, (got, want) in enumerate(zip(actual, expected, strict=False), 1):
        if found := comparison.of_values(got, want, check, uses_backend):
            is_text = isinstance(got, str) or isinstance(want, str)  # the `repr` of what was noted
            how = f"{_shown(got)}, expected {_shown(want)}" if is_text else found.details
            return _mismatch(f"noted value {number}: {how}", found.where)
    if len(actual) != len(expected):
        return _mismatch(
            f"{len(actual)} values were noted, expected {len(expected)}", Difference("output", "")
        )
    return None


def _in_program(failure: Failure, frames: list[Any], program: ScratchProgram) -> Failure:
    def hidden(text: str) -> str:
        text = text.replace(str(program.path), FILE)
        return echoes.without_run_time_strings(text, frames, str(program.path), program.source.text)

    text = hidden(failure.text)
    numbers = re.findall(rf'{FILE}"?(?:, line |:)(\d+)', text.partition("\n\nTraceback")[0])
    numbers = numbers or re.findall(rf'{FILE}", line (\d+)', text)
    names = (program.source.lines.get(int(number)) for number in reversed(numbers))
    suspects = tuple(dict.fromkeys(filter(None, names)))
    return replace(failure, text=text, title=hidden(failure.title), suspects=suspects)


def _is_own_check(frames: list[Any], program: ScratchProgram) -> bool:
    files = [frame.f_code.co_filename for frame, _ in frames]
    return files[-1] == str(program.path) or "testing" in files[-1]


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
