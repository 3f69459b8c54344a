"""Hides the strings that a message repeats from a program, since any of them can be a secret."""

import collections
import itertools
import os
import re
import traceback
import types
from collections.abc import Iterable, Iterator
from typing import Any

from graphmin_widget.case.private_values import is_private

HIDDEN = "…"
QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
# Dynamo quotes a constant in a guard, and where it describes a variable.
_CONSTANT = re.compile(rf"(?:(?<=== )|(?<=\(str: )|(?<=\(bytes: ))b?(?:{QUOTED})")
_MOST_OBJECTS = 100_000
_SHORTEST_BARE_WORD = 8


def without(text: str, values: Iterable[str | bytes]) -> str:
    """A short word is hidden only in quotes, since it can also be one of the message's own."""
    spellings = {s for v in values for s in (str(v), repr(v).removeprefix("b")[1:-1]) if s in text}
    for spelling in sorted(spellings, key=len, reverse=True):
        is_word = spelling.strip().isalnum() and len(spelling) < _SHORTEST_BARE_WORD
        pattern = r"""(?<=['"}}]){}(?=['"{{])""" if is_word else "{}"
        text = re.sub(pattern.format(re.escape(spelling)), HIDDEN, text)
    return text


def without_run_time_strings(text: str, error: BaseException, file: str, source: str) -> str:
    """Hides the strings that the program in `file` held, unless its `source` shows them too."""
    frames = (f for f, _ in traceback.walk_tb(error.__traceback__) if f.f_code.co_filename == file)
    held = [value for name, value in os.environ.items() if repr(name) in source]
    found = _strings_in(
        [*held, *(s for frame in frames for s in (frame.f_locals, frame.f_globals))]
    )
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
        kind, members = type(value), list[Any]()
        if issubclass(kind, str | bytes):
            yield value
        elif issubclass(kind, dict):
            # The keys of a namespace are names, and its special members are Python's own.
            pairs = itertools.islice(dict.items(value), _MOST_OBJECTS)
            members = [v for k, v in pairs if not (type(k) is str and k.startswith("__"))]
        elif kind in (list, tuple, set, frozenset):
            members = list(itertools.islice(value, _MOST_OBJECTS))
        elif not issubclass(kind, type | types.ModuleType | types.FunctionType):
            members = [object.__getattribute__(value, "__dict__")] if kind.__dictoffset__ else []
        waiting += members
