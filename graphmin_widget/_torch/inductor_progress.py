"""Reports Inductor's progress, so a compile can stop after the stage where the original failed."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal
from unittest import mock

Milestone = Literal["codegen", "run"]


class PastTheFailure(BaseException):
    """Not an `Exception`, so that torch does not wrap it or fall back."""


@contextlib.contextmanager
def following(enter: Callable[[Milestone], None]) -> Iterator[None]:
    """Calls `enter` when Inductor starts to generate code, and when it starts to build it."""
    from torch._inductor.graph import GraphLowering

    thread = threading.get_ident()

    def announcing(method: str, milestone: Milestone) -> contextlib.AbstractContextManager[Any]:
        original = getattr(GraphLowering, method)

        def announce(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread:  # the user may be compiling too
                enter(milestone)
            return original(*args, **kwargs)

        return mock.patch.object(GraphLowering, method, announce)

    with announcing("compile_to_module", "codegen"), announcing("_compile_to_module_lines", "run"):
        yield
