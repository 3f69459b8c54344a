"""The plain values that a call could read, such as `self.training` or a step counter.

Dynamo guards them, so a graph break or a recompile may come back only with the values of its call.
"""

import types
from dataclasses import dataclass
from typing import Any

_PLAIN = (bool, int, float, str, type(None))


@dataclass(frozen=True)
class CallContext:
    state: dict[str, Any]  # torch's, such as grad mode
    values: dict[tuple[int, str], tuple[Any, Any]]  # by holder and name: the holder, and the value

    @staticmethod
    def of(state: dict[str, Any], tables: list[tuple[Any, dict[str, Any]]]) -> "CallContext":
        """Each table is an object with its attributes, or a function with its globals."""
        values = {}
        for holder, table in tables:
            home = holder.__globals__ if type(holder) is types.FunctionType else holder
            for name, value in table.items():
                if type(value) in _PLAIN:
                    values[id(home), name] = holder, value
        return CallContext(state, values)
