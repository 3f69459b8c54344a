"""Appends a process's findings to its record. Each is saved before anyone is told of it."""

import linecache
import re
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from graphmin_widget._torch import custom_ops
from graphmin_widget._torch.dynamo_events import DynamoEvent
from graphmin_widget.case.case import Case
from graphmin_widget.checks import python_failures
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, shortened
from graphmin_widget.checks.kinds import exception
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.watched import ABOUT_SPEED, Finding, Moment
from graphmin_widget.record.events import Sealed, Seen
from graphmin_widget.record.process import ProcessWriter
from graphmin_widget.runtime.user_source import Line, cited, is_library_file

MakeCases = Callable[[Path | None], tuple[Case, ...]]  # it is given the folder for their tensors
_OURS = str(Path(__file__).parents[1])
_MOST_WITH_TENSORS = 8  # each holds a copy of a graph's weights
_MOST_FINDINGS = 1000
_LINES_AROUND, _LONGEST_REASON = 3, 8000


class Findings:
    def __init__(self, record: ProcessWriter) -> None:
        self._record, self._room = record, _MOST_WITH_TENSORS
        self.seen: dict[str, Seen] = {}

    def evidence(
        self, check: Check, failure: Failure | None, cases: MakeCases, is_random: bool = False
    ) -> Evidence:
        self._record.save()
        folder = None if self._record.problem else self._record.tensors
        made = cases(folder) if self._room > 0 else ()
        return Evidence(check, failure, made, is_random, operators_in(made))

    def add(
        self,
        kind: str,
        title: str,
        reason: str,
        line: Line,
        moment: Moment,
        evidence: Callable[[], Evidence],
        is_users: bool = False,
        is_doubtful: bool = False,
    ) -> str:
        """Counts one more of a finding that is known. Returns its key."""
        location = cited(*line)
        key = f"{kind} {location} {re.sub(r'[-+.0-9]+', '', title)} {is_doubtful}"
        if key in self.seen:
            self.repeat(key)
        elif len(self.seen) < _MOST_FINDINGS:
            reason = shortened(reason, _LONGEST_REASON)
            finding = Finding(kind, title, location, 1, moment, reason, lines_around(*line))
            held = evidence()
            self._room -= bool(held.cases)
            self.seen[key] = Seen(finding, key, time.time(), Sealed.of(held), is_users, is_doubtful)
            self._record.append(self.seen[key])
            if kind not in ABOUT_SPEED:
                self._record.save()
        return key

    def add_error(
        self, error: Exception, moment: Moment, cases: MakeCases, is_doubtful: bool
    ) -> None:
        """The program may catch the error and go on, so the values are copied now."""
        failure, line = exception.describe(error, "run"), line_of_error(error)
        evidence = partial(self.evidence, Check(("exception",)), failure, cases)
        title, text = failure.title, failure.text
        self.add("exception", title, text, line, moment, evidence, is_doubtful=is_doubtful)

    def add_event(self, event: DynamoEvent, moment: Moment) -> str:
        failure = python_failures.of_event(event)
        title, line = failure.title, users_line(event.stack)
        if event.kind == "fallback":
            title = f"Runs uncompiled: {title.partition(': ')[2]}"
        evidence = Evidence(Check((failure.kind,)), failure)
        return self.add(event.kind, title, event.reason, line, moment, lambda: evidence)

    def repeat(self, key: str) -> None:
        repeats = self._record.coverage.repeats
        repeats[key] = repeats.get(key, 0) + 1


def operators_in(cases: Sequence[Case]) -> tuple[Any, ...]:
    """The definitions of the user's own operators, which another process lacks."""
    paths = dict.fromkeys(node.path for case in cases for node in case.graph.walk())
    return tuple(filter(None, map(custom_ops.behind, paths)))


def users_line(stack: Sequence[Line]) -> Line:
    """The innermost that is the user's own, or else the innermost that is not torch's."""
    outside = [line for line in stack if not line[0].startswith(_OURS) or "examples" in line[0]]
    own = [line for line in outside if not is_library_file(line[0]) and line[0][:1] != "<"]
    others = [line for line in outside if "/torch/" not in line[0].replace("\\", "/")]
    return (own or others or outside or [("", 0)])[-1]


def line_of_error(error: BaseException) -> Line:
    frames = [*reversed(list(traceback.walk_stack(None))), *traceback.walk_tb(error.__traceback__)]
    stack = [(frame.f_code.co_filename, line) for frame, line in frames]
    # Dynamo quotes the code that it was tracing.
    stack += [(f, int(n)) for f, n in re.findall(r'File "(.+)", line (\d+)', str(error))]
    return users_line(stack)


def line_of_stack(dump: str) -> Line:
    """`dump` is faulthandler's, which has the innermost frame first."""
    thread = dump.rpartition("Current thread")[2].partition("\n\n")[0]
    frames = re.findall(r'File "(.+)", line (\d+) in', thread)
    return users_line([(file, int(line)) for file, line in reversed(frames)])


def lines_around(file: str, line: int) -> tuple[tuple[int, str], ...]:
    numbered = list(enumerate(linecache.getlines(file), 1))
    near = numbered[max(line - 1 - _LINES_AROUND, 0) : line + _LINES_AROUND]
    return tuple((number, text.rstrip()[:200]) for number, text in near)
