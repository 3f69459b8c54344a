"""`with capture() as caught:` records the compiled call that fails deep inside a loop."""

import contextlib
import sys
import textwrap
from dataclasses import replace
from types import TracebackType
from typing import Any

from graphmin_widget._torch import compiled, tracebacks
from graphmin_widget.capturing.call import Call, call_of
from graphmin_widget.capturing.protection import private_copy
from graphmin_widget.checks import exceptions
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError

_MOST_FUNCTIONS = 8


class Caught:
    """The last compiled calls of a `capture()` block, and the exception that ended it."""

    def __init__(self, announces: bool = True) -> None:
        self._announces = announces
        self.error: Exception | None = None
        self._calls: list[Call] = []  # one for each function, the latest first
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Caught":
        self._stack.enter_context(compiled.watching(self._notice))
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._stack.close()
        shapes = compiled.seen_shapes()
        self._calls = [replace(call, seen_shapes=shapes) for call in self._calls]
        in_backward = tracebacks.passes_through_backward(trace)
        is_ours = self._calls and (in_backward or tracebacks.passes_through_compiled_call(trace))
        if not (isinstance(error, Exception) and is_ours):
            return False
        self.error = error
        # Backward runs through every function, and a forward error is in the last one entered.
        suspects = self._calls if in_backward else self._calls[:1]
        self._calls = [call.with_settings({"backward": in_backward}) for call in suspects]
        if self._announces:
            summary = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
            print(f"Caught {summary}\nOpen it with graphmin_widget.debug(caught).", file=sys.stderr)
        return True

    @property
    def failure(self) -> Failure | None:
        return exceptions.describe(self.error, "run") if self.error else None

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    @property
    def calls(self) -> list[Call]:
        if not self._calls:
            raise GraphminError(
                "Nothing that torch.compile returned was called inside the `with capture()` block. "
                "Put the failing step inside it, or pass the model and its inputs to debug()."
            )
        return self._calls

    def _notice(self, context: Any, function: Any, args: Any, kwargs: Any) -> None:
        function = compiled.users_callable(function)
        # The call may change its arguments in place before it fails.
        arguments = args, kwargs
        if (copied := private_copy(arguments)) is arguments:  # copy at least those that allow it
            copied = tuple(map(private_copy, args)), {k: private_copy(v) for k, v in kwargs.items()}
        args, kwargs = copied
        call = call_of(function, args, kwargs).with_settings(compiled.settings_of(context))
        others = (other for other in self._calls if other.model != call.model)
        self._calls = [call, *others][:_MOST_FUNCTIONS]
