"""Hides the strings that a message repeats from a program, since any of them can be a secret."""

import argparse
import collections
import itertools
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from graphmin_widget.case.private_values import is_private

HIDDEN = "…"
QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
NUMBER = r"\d[\d_]*(?:\.\d+)?(?:e[+-]?\d+)?"
# Dynamo quotes a constant in a guard, and where it describes a variable.
_CONSTANT = re.compile(rf"(?:(?<=== )|(?<=\(str: )|(?<=\(bytes: ))b?(?:{QUOTED})")
_HOLDERS = (torch.nn.Module, argparse.Namespace, types.SimpleNamespace)
_SECRET_VARIABLE = re.compile("(?i)token|secret|key|passw|credential|auth")
_LIMIT = re.compile(r"\d{1,6}")  # as in MAX_TOKENS=1024
# What follows a crash's first line is whatever the process printed last.
_PRINTED = re.compile(r"(?s)\A(crash: [^\n]*)(.*?)(?=\n\nPython stack|\Z)")
_LAST_WORDS = re.compile(
    r"terminate called.*|\s*what\(\):.*|.*: Assertion `.*' failed\.|Fatal Python error:.*"
    r"|(?:free|malloc|realloc|munmap_chunk)\(\): [a-z ()!_]+|double free or corruption \(!?\w+\)"
    r"|corrupted (?:size vs\. prev_size|double-linked list)|(?:OMP: Error|LLVM ERROR|libgomp:).*"
    r"|\*\*\* (?:stack smashing|buffer overflow) detected \*\*\*: terminated"
)
_MOST_OBJECTS = 100_000
_SHORTEST_BARE_WORD = 8


def without(text: str, values: Iterable[str | bytes]) -> str:
    """A short word is hidden only in quotes, since it can also be one of the message's own."""
    spellings = {s for v in values for s in (str(v), repr(v).removeprefix("b")[1:-1]) if s in text}
    for spelling in sorted(spellings, key=len, reverse=True):
        if re.fullmatch(NUMBER, spelling):
            text = re.sub(rf"(?<![\w.])(?<!line ){re.escape(spelling)}(?!\d)", HIDDEN, text)
            continue
        is_word = spelling.strip().isalnum() and len(spelling) < _SHORTEST_BARE_WORD
        pattern = r"""(?<=['"}}]){}(?=['"{{])""" if is_word else "{}"
        text = re.sub(pattern.format(re.escape(spelling)), HIDDEN, text)
    return text


def for_sharing(text: str) -> str:
    """A failure's text without credentials, or anything printed but the system's last words."""

    def last_words(crash: re.Match[str]) -> str:
        return "\n".join([crash[1], *filter(_LAST_WORDS.fullmatch, crash[2].splitlines())])

    secrets = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    secrets = (value for value in secrets if is_private(value) and not _LIMIT.fullmatch(value))
    return without(_PRINTED.sub(last_words, text), secrets)


def without_run_time_strings(text: str, frames: Iterable[Any], file: str, source: str) -> str:
    """Hides the strings that the program in `file` held, unless its `source` shows them too."""
    frames = (frame for frame, _ in frames if frame.f_code.co_filename == file)
    held = [
        value for name, value in os.environ.items() if repr(name) in source or repr(value) in text
    ]
    held += [value for f in frames for value in (*_members(f.f_locals), *_members(f.f_globals))]
    names = {*re.findall(r"\w+", source), Path(file).name}
    found = (s for s in _strings_in(held) if len(s) <= len(text) and s not in names)
    text = without(text, (s for s in found if is_private(s) and repr(s) not in source))
    return _CONSTANT.sub(lambda quoted: quoted[0] if quoted[0] in source else hidden(quoted), text)


def hidden(quoted: re.Match[str]) -> str:
    return f"'{HIDDEN}'" if is_private(quoted[0].removeprefix("b")[1:-1]) else quoted[0]


def _strings_in(roots: list[Any]) -> Iterator[str | bytes]:
    waiting, seen = collections.deque(roots), set[int]()
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(value := waiting.popleft()) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if issubclass(kind, str | bytes):
            yield value
        elif issubclass(kind, dict):
            waiting += itertools.islice(
                itertools.chain.from_iterable(dict.items(value)), _MOST_OBJECTS
            )
        elif kind in (list, tuple, set, frozenset):
            waiting += itertools.islice(value, _MOST_OBJECTS)
        elif kind.__dictoffset__ and _holds_users_values(kind):
            waiting += _members(object.__getattribute__(value, "__dict__"))


def _members(namespace: Mapping[str, Any]) -> list[Any]:
    return [value for name, value in namespace.items() if not str(name).startswith("__")]


def _holds_users_values(kind: type) -> bool:
    """A logger or the compiler's state holds words that a message has good reason to use."""
    is_theirs = kind.__module__.partition(".")[0] in ("torch", *sys.stdlib_module_names)
    return not is_theirs or issubclass(kind, _HOLDERS)
