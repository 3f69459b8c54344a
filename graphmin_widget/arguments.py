"""Validates the arguments of public functions, and converts them to the types the engine uses.

Each error names the argument that is wrong, and says what to pass instead.
"""

import contextlib
import difflib
import inspect
import math
import operator
import os
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from graphmin_widget.errors import GraphminError

_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.X: "x"}
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 200


class BadArgument(GraphminError, TypeError, ValueError):
    """An argument has the wrong type or value. It can be caught as either of Python's errors."""

    def __init__(self, name: str, value: Any, advice: str) -> None:
        super().__init__(f"{name} is {_SHORT.repr(value)}. {advice}")

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphminError, self.args


def flag(name: str, value: Any) -> bool:
    """Accepts bools, numbers and None. Strings are refused, because "no" would count as true."""
    if value is not None and math.isnan(_number(value)):
        raise BadArgument(name, value, "Pass True or False.")
    return bool(value)


def whole_number(name: str, value: Any, advice: str, least: float = -math.inf) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= least:
            return operator.index(value)
    raise BadArgument(name, value, advice)


def workers(value: Any) -> int | None:
    advice = "Pass a number of processes, or 0 to run in this one, or a dask.distributed.Client."
    return None if value is None else whole_number("workers", value, advice, least=0)


def finding(value: Any) -> int | None:
    advice = "Pass the number of a finding. They count from 1."
    return None if value is None else whole_number("finding", value, advice, least=1)


def granularity(value: Any) -> int | None:
    advice = "Pass a whole number of nodes, 1 or more."
    return None if value is None else whole_number("granularity", value, advice, least=1)


def checkpoint_number(value: Any) -> int:
    return whole_number("number", value, "Pass a checkpoint's number, such as 0.")


def checkpoint_numbers(value: Any) -> list[int]:
    advice = "Pass a list of checkpoint numbers, such as [0], or nothing for all of them."
    members = _members("numbers", value, advice)
    return [whole_number("One of numbers", member, advice) for member in members]


def timeout(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not _number(value) > 0:
        raise BadArgument("timeout", value, "Pass a positive number of seconds, such as 10.")
    return float(value)


def delay(value: Any) -> float:
    """Accepts anything that `float` does. A negative delay becomes zero."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if float(value) < 1e9:  # a thread cannot wait for ever
            return max(float(value), 0.0)
    raise BadArgument("seconds", value, "Pass a number of seconds, such as 0.5.")


def tolerance(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not _number(value) >= 0:
        raise BadArgument(name, value, "Pass a number that is 0 or more, such as 1e-3.")
    return float(value)


def pattern(name: str, value: Any) -> str | None:
    """Converts a compiled regular expression to a string, so that a run can save it."""
    if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
        letters = "".join(letter for bit, letter in _INLINE_FLAGS.items() if value.flags & bit)
        return f"(?{letters}){value.pattern}" if letters else value.pattern
    return text(name, value, 'Pass a regular expression, such as "out of range".')


def text(name: str, value: Any, advice: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise BadArgument(name, value, advice)
    return None if value is None else str.__str__(value)  # a subclass would be saved as a pickle


def one_of(name: str, value: str, known: Collection[str], advice: str) -> None:
    if value not in known:
        close = " or ".join(map(repr, difflib.get_close_matches(value.lower(), known)))
        raise BadArgument(name, value, f"Did you mean {close}? {advice}" if close else advice)


def path(name: str, value: Any) -> Path:
    spelled = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(spelled, str):
        raise BadArgument(name, value, "Pass a path, as a str or a pathlib.Path.")
    with contextlib.suppress(UnicodeError):
        if b"\0" not in os.fsencode(spelled):
            return Path(spelled)
    raise BadArgument(name, value, "A path cannot contain these characters. Pass another path.")


def expanded_path(name: str, value: Any) -> Path:
    """Like `path`, and also expands `~` to the home folder."""
    given = path(name, value)
    try:
        return given.expanduser()
    except RuntimeError:
        raise BadArgument(name, value, "There is no such home folder. Pass a full path.") from None


def table(name: str, value: Any, advice: str) -> dict[str, Any]:
    """Accepts anything that `dict` does, as long as every key is a string."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        made = dict(value) if isinstance(value, Mapping) or value else {}
        if all(isinstance(key, str) for key in made):
            return made
    raise BadArgument(name, value, advice)


def function(name: str, value: Any, parameters: tuple[str, ...], advice: str = "") -> Any:
    """Checks that `value` can be called with one argument for each of `parameters`."""
    if not _can_take(value, len(parameters), inspect.Signature.bind):
        takes = f"({', '.join(parameters)})" if parameters else "no arguments"
        raise BadArgument(name, value, f"Pass a function that takes {takes}. {advice}".strip())
    return value


def strategies(value: Any) -> list[Any]:
    """Accepts a list of functions, or a single function."""
    listed = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(map(callable, listed)):
        advice = "That is not a strategy. Pass a list of your own functions (gm, granularity)."
        raise BadArgument("strategies", value, advice)
    return listed


def node_names(value: Any) -> frozenset[str]:
    advice = 'Pass the names of nodes, such as ["relu", "add_1"].'
    names = [value] if isinstance(value, str) else _members("names", value, advice)
    for member in names:
        if not isinstance(member, str):
            raise BadArgument("One of names", member, advice)
    return frozenset(map(str.__str__, names))


def compile_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Validates whichever of backend, options, mode, dynamic and backward the user passed."""
    readers: dict[str, Callable[[Any], Any]] = {
        "backend": _backend,
        "options": lambda value: table(
            "options", value, 'Pass a dict, such as {"max_autotune": True}. A mode goes in mode=.'
        ),
        "mode": lambda value: text("mode", value, 'Pass a name, such as "max-autotune".'),
        "dynamic": lambda value: None if value is None else flag("dynamic", value),
        "backward": lambda value: flag("backward", value),
    }
    return {name: readers[name](value) for name, value in given.items()}


def calls(value: Any, inputs: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    if inputs is not None:
        raise BadArgument("calls", value, "Pass inputs or calls, and not both.")
    if not (isinstance(value, list | tuple) and value):
        advice = "Pass a list with the inputs of each call: [(x, 1), (x, 2)]."
        raise BadArgument("calls", value, advice)
    return tuple(value)


def dynamic_shapes(value: Any) -> Any:
    if isinstance(value, dict | tuple | list | None) or hasattr(value, "dynamic_shapes"):
        return value
    advice = 'Pass what torch.export.export takes, such as {"x": {0: torch.export.Dim.AUTO}}.'
    raise BadArgument("dynamic_shapes", value, advice)


def _backend(value: Any) -> Any:
    if _can_take(value, 2, inspect.Signature.bind_partial):  # it may also take options or a mode
        return value
    advice = 'Pass a name such as "inductor", a function (gm, example_inputs), or None.'
    return text("backend", value, advice)


def _can_take(value: Any, count: int, bind: Callable[..., Any]) -> bool:
    if not callable(value):
        return False
    try:
        signature = inspect.signature(value, follow_wrapped=False)
    except (TypeError, ValueError):  # native functions may have none
        return True
    try:
        bind(signature, *range(count))
    except TypeError:
        return False
    return True


def _members(name: str, value: Any, advice: str) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError):  # an array with no dimensions
            return list(value)
    raise BadArgument(name, value, advice)


def _number(value: Any) -> float:
    """Returns NaN unless `value` is a number, a NumPy scalar or a one-element tensor."""
    if hasattr(value, "__float__") and not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return float(value)
    return math.nan
