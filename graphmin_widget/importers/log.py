"""Reads the console log of PyTorch's minifier as steps, which have failures but no graphs."""

import ast
import contextlib
import re
import warnings
from dataclasses import dataclass, field, replace

from graphmin_widget.checks.failure import shortened
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import limits
from graphmin_widget.importers.reading import Reading, Step

_START = re.compile(r"Started off with (\d{1,9}) nodes[^\S\n]*+$", re.MULTILINE)
_STRATEGY = re.compile(
    r"Strategy: ([\w ]{1,60}) \(G: (\d{1,9})\) \((\d{1,9}) nodes, \d+ inputs\)[^\S\n]*+$",
    re.MULTILINE,
)
_SMALLER = re.compile(r"SUCCESS: Went from \d+ to (\d{1,9}) nodes")
_END = re.compile(r"Made \d+ queries")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What marks the output of a query's own process, and what torch's logger puts before a message.
_INNER_PREFIX = r"(>>( {1,2}|$))?([DIWEC]\d{4} [\d:.]+ \d+ \S+:\d+\] (\[[\d/_]+\] )?)?"
_REPR = re.compile(r"([A-Z]\w*)\((?:['\"]|\)$|\w*(?:Error|Exception)\()")
_ONE_STRING = re.compile(r"""\w++\(('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")\)""")
_WRONG_NUMBERS = ("Accuracy failed", "RMSE (res-fp64)", "AccuracyError")
_LONGEST_LINE = limits.MIB
_ENOUGH_TO_TELL = 50_000  # characters needed to tell whether a text is Python
_TRACEBACK = "Traceback (most recent call last):"
_CHATTER = ("Writing checkpoint ", "Copying ", "Trying granularity ", "Wrote minimal ", "```")
_REJECTED = ("FAIL: ", "WARNING: Something went wrong")
_OWN_LINES = (*_CHATTER, *_REJECTED, "SUCCESS: ", "Made ")


@dataclass
class _Entry:
    step: Step
    is_settled: bool = False  # the log got as far as its outcome
    output: list[str] = field(default_factory=list)


def is_log(text: str) -> bool:
    """False for a script, even one that quotes a log."""
    if "class Repro(" in text or not _landmark(_without_colours(text)):
        return False
    return not _starts_as_python(text)


def read(text: str) -> Reading:
    if text.count("\x1b") > limits.MOST_COLOUR_CODES:
        raise GraphminError(
            f"The log is over the limit of {limits.MOST_COLOUR_CODES:,} colour codes. "
            "Save it without colours."
        )
    if text.count("Strategy: ") > limits.MOST_LOG_STEPS:
        raise GraphminError(
            f"The log is over the limit of {limits.MOST_LOG_STEPS:,} steps. Keep only its start."
        )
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


def _starts_as_python(text: str) -> bool:
    """Parses only the start, since parsing all of a large file would take gigabytes."""
    head = text[:_ENOUGH_TO_TELL]
    try:
        _parsed(head)
    except SyntaxError as error:
        is_left_open = "never closed" in error.msg or "unterminated triple" in error.msg
        last = head.count("\n")
        is_from_the_cut = last > 1 and (is_left_open or (error.lineno or 0) >= last)
        return head != text and is_from_the_cut
    except (ValueError, RecursionError, MemoryError):
        return False
    return True


def _without_colours(text: str) -> str:
    return _COLOUR.sub("", text, limits.MOST_COLOUR_CODES) if "\x1b" in text else text


def _bare_lines(text: str) -> list[str]:
    """Strips colour codes, and any quoting or timestamp that starts every line."""
    # A progress bar redraws its line with carriage returns.
    ended = _without_colours(text).split("\n" if "\n" in text else "\r")
    lines = [line[:_LONGEST_LINE].rstrip().rpartition("\r")[2] for line in ended]
    marked = (line for line in lines if " nodes" in line)
    prefixes = [line[: found.start()] for line in marked if (found := _landmark(line))]
    if not prefixes:
        raise GraphminError(
            "This is not a log of PyTorch's minifier: it has no 'Started off with' or 'Strategy:' "
            "line. Save what the minifier writes to stderr as well as to stdout."
        )
    shortest = min(prefixes, key=len)[:200]
    stamp = re.sub(r"\d+", r"\\d+", re.escape(shortest.rstrip()))
    outer = rf"{stamp}\s{{0,{len(shortest) - len(shortest.rstrip())}}}"
    prefix = re.compile(f"({outer})?+{_INNER_PREFIX}")
    return [line[found.end() :] if (found := prefix.match(line)) else line for line in lines]


def _entries(lines: list[str]) -> tuple[list[_Entry], list[str]]:
    entries, notes, has_ended = [_Entry(Step("", None), is_settled=True)], [], False
    for number, line in enumerate(lines, 1):
        if " nodes" not in line and not line.startswith(_OWN_LINES):  # most lines of a long log
            if line:
                entries[-1].output.append(line)
            continue
        label, last = f"line {number}", entries[-1]
        if found := _START.search(line):
            if entries[0].step.label:
                notes.append(f"Another run starts at {label}. Only the first is shown.")
                break
            last.step = Step(label, None, int(found[1]))
        elif found := _STRATEGY.search(line):
            name = found[1].lower().replace(" ", "_")
            granularity, nodes = int(found[2]), int(found[3])
            if not entries[0].step.label:
                notes.append("The start of the log is missing.")
                entries[0].step = Step(label, None, nodes)
            entries.append(_Entry(Step(label, None, nodes, name, granularity, kept=False)))
        elif line.startswith("SUCCESS: ") and last.step.strategy:
            nodes = int(found[1]) if (found := _SMALLER.match(line)) else last.step.nodes
            last.step, last.is_settled = replace(last.step, nodes=nodes, kept=True), True
        elif line.startswith(_REJECTED) and last.step.strategy:
            last.step, last.is_settled = replace(last.step, kept=False), True
        elif _END.match(line):
            has_ended = True
        elif not line.startswith(_CHATTER):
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
    whole = "\n".join(output)
    at = max(map(whole.rfind, _WRONG_NUMBERS))
    return shortened(output[whole.count("\n", 0, at)]) if at >= 0 else ""


def _decoded(line: str) -> str:
    """`Error('a\\nb')` as Python would show it in a traceback."""
    if found := _ONE_STRING.fullmatch(line):
        with contextlib.suppress(SyntaxError, ValueError):
            message = ast.literal_eval(_parsed(found[1], "eval"))
            return shortened(f"{line.partition('(')[0]}: {message}")
    return shortened(line.replace("\\n", "\n"))


def _parsed(text: str, mode: str = "exec") -> ast.AST:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode=mode)
