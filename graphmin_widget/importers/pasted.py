"""Finds the Python in a script as it was saved or pasted. Every line keeps its number."""

import ast
import contextlib
import keyword
import re
import warnings
from dataclasses import dataclass

from graphmin_widget.importers import amount, limits
from graphmin_widget.importers.syntax import Unreadable

UNPRINTED = "_unprinted_"  # stands for a module whose repr is not Python

_TYPOGRAPHY = {
    **{"\xa0": " ", "\u200b": "", "\ufeff": ""},
    **{"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'"},
}
_QUOTING = re.compile(r"\n(?:[ \t]{0,200}+>[ \t]?){1,100}+")
_FENCE = re.compile(r"[ \t]{0,200}+(```|~~~)")
_CLASS = re.compile(r"([ \t]{0,200}+)class [\w<>]++\((torch\.)?(nn\.)?Module\):")
_CODE = re.compile(
    r"(import [\w.]+( as \w+|(, [\w.]+)*)\s*(#|;|$)|from [\w.]+ import |class \S+\(|def \w+\("
    r"|\w[\w.]* = |torch\w*\.[\w.]+\(.*\)\s*$)"
)
_INPUTS = re.compile(r"reader\.\w++\(|rand_strided\(")
_HEADER = re.compile(r"\s*(import (os|torch)|from math import inf|from torch\.nn import \*)\s*$")
_STATEMENT = re.compile(r"[^\s#)\]}]")
_PROSE = re.compile(r"(\w++):? ++(\w++)|Traceback \(")
_OPEN_REPR = re.compile(r"(\s*+self\.[\w.]++ = )[\w<>]++\($")
_CHILD = re.compile(r"\s*\([\w-]+\): ")
_LONGEST_HEAD = 2000  # of a line, to tell code from prose


@dataclass(frozen=True)
class Source:
    tree: ast.Module
    lines: list[str]
    notes: list[str]


def parse(text: str) -> Source:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Unreadable(line, "this is not UTF-8 text. Save the script as UTF-8.")
    notes: list[str] = []
    lines = _within_limits(_script_in(_plain_lines(text), notes))
    lines = [line.replace("<lambda>(", f"{UNPRINTED}(") for line in lines]
    _close_reprs(lines)
    tree = _parsed_with_broken_end(lines, notes)
    _check_nesting(tree)
    return Source(tree, lines, notes)


def _plain_lines(text: str) -> list[str]:
    """Removes the quoting and typographic characters that email and chat add."""
    lines, start = [], 0
    while start <= len(text):  # in pieces, since one emoji makes a copy four times as large
        end = text.find("\n", start + limits.MIB)
        end = len(text) if end < 0 else end
        piece = "\n" + text[start : min(end, start + limits.LONGEST_SCRIPT + 2 * limits.MIB)]
        for fancy, plain in _TYPOGRAPHY.items():
            piece = piece.replace(fancy, plain)
        lines += _QUOTING.sub("\n", piece).split("\n")[1:]
        start = end + 1
    return lines


def _within_limits(lines: list[str]) -> list[str]:
    """A long report may follow a script. Its first line stays, to be noted as the script's end."""
    try:
        amount.check(lines)
    except Unreadable:
        graph = next((n for n, line in enumerate(lines) if _CLASS.match(line)), 0)
        end = next((n + 1 for n in range(graph, len(lines)) if _is_prose(lines[n])), None)
        if end is None:
            raise
        with contextlib.suppress(Unreadable):
            amount.check(lines[:end])
            _parsed(lines[: end - 1])
            return lines[:end]
        raise
    return lines


def _is_prose(line: str) -> bool:
    found = _PROSE.match(line)
    return bool(found and not any(map(keyword.iskeyword, found.groups(""))))


def _script_in(lines: list[str], notes: list[str]) -> list[str]:
    """The block that holds the graph, dedented, with what is before it blanked."""
    classes = [(n, found) for n, line in enumerate(lines) if (found := _CLASS.match(line))]
    if not classes:
        for number, line in enumerate(lines, 1):
            if "torch.export.load(" in line:
                raise Unreadable(number, "its graph is in the .pt2 archive named here. Open that.")
        raise Unreadable(
            next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 1),
            "the file ends without a `class Repro(torch.nn.Module)`, so it holds no graph. "
            "Give a whole script, folder or log that PyTorch wrote.",
        )
    repros = [(n, found) for n, found in classes if "class Repro(" in found[0]]
    at, found = (repros or classes)[0]
    fences = [n for n, line in enumerate(lines) if _FENCE.match(line)]
    start = max((n + 1 for n in fences if n < at), default=0)
    end = min((n for n in fences if n > at), default=len(lines))
    if len(repros) > 1 and repros[1][0] < end:
        end = _start_of_next_script(lines, at, repros[1][0]) or end
    if repros and repros[-1][0] >= end:
        notes.append(f"The file holds several scripts. This is the one at line {at + 1}.")
    # Pasting often leaves the first line without the indentation of the others.
    block = [line.removeprefix(found[1]) for line in lines[start:end]]
    heads = (line.lstrip()[:_LONGEST_HEAD] for line in block[: at - start])
    first = next((n for n, head in enumerate(heads) if _CODE.match(head)), at - start)
    return [""] * (start + first) + [block[first].lstrip(), *block[first + 1 :]]


def _start_of_next_script(lines: list[str], graph: int, next_graph: int) -> int | None:
    """None if no inputs lie between the graphs: the second then replaces the first."""
    inputs = [n for n in range(graph, next_graph) if _INPUTS.search(lines[n])]
    if not inputs:
        return None
    return next((n for n in range(inputs[-1], next_graph) if _HEADER.match(lines[n])), next_graph)


def _close_reprs(lines: list[str]) -> None:
    """A module with children prints itself over several lines, as `(name): child`."""
    for start in range(len(lines) - 1):
        if (found := _OPEN_REPR.match(lines[start])) and _CHILD.match(lines[start + 1]):
            lines[start], depth = f"{found[1]}{UNPRINTED}()", 1
            for number in range(start + 1, len(lines)):
                depth += lines[number].count("(") - lines[number].count(")")
                lines[number] = ""
                if depth <= 0:
                    break


def _parsed_with_broken_end(lines: list[str], notes: list[str]) -> ast.Module:
    """After the graph and its inputs, a script is often cut off, or runs into prose."""
    try:
        return _parsed(lines)
    except Unreadable as error:
        starts = reversed(range(min(error.line, len(lines))))
        end = next((n for n in starts if _STATEMENT.match(lines[n])), 0)
        is_needed = any(_INPUTS.search(line) or _CLASS.match(line) for line in lines[end:])
        if is_needed or not any(map(_INPUTS.search, lines[:end])):
            raise
        notes.append(
            f"The script is cut off or is not Python at line {error.line}, so what follows line "
            f"{end} is left out. Check the backend and the kind of failure."
        )
        return _parsed(lines[:end])


def _parsed(lines: list[str]) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in Windows paths
            return ast.parse("\n".join(lines))
    except SyntaxError as error:
        if "too many nested" in error.msg or "too many levels" in error.msg:
            raise _too_deep(error.lineno or 1) from None
        cause = f"this is not valid Python ({error.msg}). Fix the line, or copy the script again."
        raise Unreadable(error.lineno or 1, cause) from None
    except RecursionError:  # this names no line
        raise _too_deep(lines.index(max(lines, key=len)) + 1) from None
    except MemoryError:  # also what the parser raises when its own stack is full
        raise Unreadable(
            lines.index(max(lines, key=len)) + 1,
            "Python's parser ran out of memory. "
            "Either the nesting is too deep, or too little memory is free.",
        ) from None


def _check_nesting(tree: ast.Module) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(limits.DEEPEST_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise _too_deep(max(getattr(node, "lineno", 1) for node in level))


def _too_deep(line: int) -> Unreadable:
    return Unreadable(line, f"the nesting is over the limit of {limits.DEEPEST_NESTING} levels.")
