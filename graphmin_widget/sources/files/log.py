"""The console log of PyTorch's minifier, as steps that have failures and no graphs."""

import ast
import re
import warnings
from dataclasses import dataclass, field, replace

from graphmin_widget.checks.failure import shortened
from graphmin_widget.errors import GraphminError
from graphmin_widget.sources.files.reading import Reading, Step

_START = re.compile(r"Started off with (\d{1,9}) nodes\s*$")
_STRATEGY = re.compile(
    r"Strategy: ([\w ]{1,60}) \(G: (\d{1,9})\) \((\d{1,9}) nodes, \d+ inputs\)\s*$"
)
_SMALLER = re.compile(r"SUCCESS: Went from \d+ to (\d{1,9}) nodes")
_END = re.compile(r"Made \d+ queries")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What marks the output of a query's own process, and what torch's logger puts before a message.
_INNER_PREFIX = re.compile(r"^(>>( {1,2}|$))?([DIWEC]\d{4} [\d:.]+ \d+ \S+:\d+\] (\[[\d/_]+\] )?)?")
_REPR = re.compile(r"([A-Z]\w*)\((?:['\"]|\)$|\w*(?:Error|Exception)\()")
_WRONG_NUMBERS = re.compile(r"Accuracy failed|RMSE \(res-fp64\)|AccuracyError")
_TRACEBACK = "Traceback (most recent call last):"
_CHATTER = re.compile(r"Writing checkpoint |Copying |Trying granularity |Wrote minimal |```")


@dataclass
class _Entry:
    step: Step
    is_settled: bool = False  # the log got as far as its outcome
    output: list[str] = field(default_factory=list)


def is_log(text: str) -> bool:
    """False for a script, even one that quotes a log."""
    if "class Repro(" in text or not any(map(_landmark, _COLOUR.sub("", text).splitlines())):
        return False
    return _parsed(text) is None


def read(text: str) -> Reading:
    entries, notes = _entries(_bare_lines(text))
    steps = [replace(entry.step, error=_error(entry.output)) for entry in entries]
    # The minifier prints exceptions to stdout and the rest to stderr, so in a redirected log they
    # arrive late. It prints one at each end, and two for each candidate that it keeps.
    printed = [line for entry in entries for line in entry.output if _REPR.match(line)]
    kept = [index for index, step in enumerate(steps) if step.kept]
    if len(printed) == 2 * len(kept):
        steps = [replace(step, error="") for step in steps]
        for index, line in zip(kept, printed[::2], strict=True):
            steps[index] = replace(steps[index], error=_decoded(line))
    return Reading(tuple(steps), notes=tuple(notes))


def _landmark(line: str) -> re.Match[str] | None:
    return _START.search(line) or _STRATEGY.search(line)


def _bare_lines(text: str) -> list[str]:
    """Without colours, or the quoting and time stamps that stand before every line."""
    # A progress bar redraws its line with carriage returns.
    ended = re.split(r"\r*\n" if "\n" in text else "\r", _COLOUR.sub("", text).rstrip())
    lines = [line.rpartition("\r")[2] for line in ended]
    prefixes = [line[: found.start()] for line in lines if (found := _landmark(line))]
    if not prefixes:
        raise GraphminError(
            "This is not a log of PyTorch's minifier: it has no 'Started off with' or 'Strategy:' "
            "line. Save what the minifier writes to stderr as well as to stdout."
        )
    shortest = min(prefixes, key=len)[:200]
    stamp = re.sub(r"\d+", r"\\d+", re.escape(shortest.rstrip()))
    outer = re.compile(rf"^{stamp}\s{{0,{len(shortest) - len(shortest.rstrip())}}}")
    return [_INNER_PREFIX.sub("", outer.sub("", line, 1), 1).rstrip() for line in lines]


def _entries(lines: list[str]) -> tuple[list[_Entry], list[str]]:
    entries, notes, has_ended = [_Entry(Step("", None), is_settled=True)], [], False
    for number, line in enumerate(lines, 1):
        label, last = f"line {number}", entries[-1]
        if found := _START.search(line):
            if entries[0].step.label:
                notes.append(f"Another run starts at {label}. Only the first is shown.")
                break
            last.step = Step(label, None, int(found[1]))
        elif found := _STRATEGY.search(line):
            name, granularity, nodes = (
                found[1].lower().replace(" ", "_"),
                *map(int, found.groups()[1:]),
            )
            if not entries[0].step.label:
                notes.append("The start of the log is missing.")
                entries[0].step = Step(label, None, nodes)
            entries.append(_Entry(Step(label, None, nodes, name, granularity, kept=False)))
        elif line.startswith("SUCCESS: ") and last.step.strategy:
            nodes = int(found[1]) if (found := _SMALLER.match(line)) else last.step.nodes
            last.step, last.is_settled = replace(last.step, nodes=nodes, kept=True), True
        elif line.startswith(("FAIL: ", "WARNING: Something went wrong")) and last.step.strategy:
            last.step, last.is_settled = replace(last.step, kept=False), True
        elif _END.match(line):
            has_ended = True
        elif line and not _CHATTER.match(line):
            last.output.append(line)
    if not has_ended:
        notes.append("The log ends before the minifier did.")
    return [entry for entry in entries if entry.is_settled], notes


def _error(output: list[str]) -> str:
    """A strategy makes queries until one fails, so the last failure is its candidate's."""
    if printed := [line for line in output if _REPR.match(line)]:
        return _decoded(printed[-1])
    starts = [index for index, line in enumerate(output) if line == _TRACEBACK]
    if starts:
        return shortened("\n".join(output[starts[-1] :]))
    return next((line for line in reversed(output) if _WRONG_NUMBERS.search(line)), "")


def _decoded(line: str) -> str:
    """`Error('a\\nb')` as Python would show it in a traceback."""
    match _parsed(line):
        case ast.Module([ast.Expr(ast.Call(ast.Name(name), [ast.Constant(str(message))], []))]):
            return shortened(f"{name}: {message}")
    return shortened(line.replace("\\n", "\n"))


def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
