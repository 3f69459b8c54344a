"""Follows Inductor from stage to stage, so a candidate runs no further than its failure lives."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from graphmin_widget.checks.failure import Stage


class PastTheFailure(BaseException):
    """Not an `Exception`, so that torch does not wrap it or fall back."""


@contextlib.contextmanager
def following(enter: Callable[[Stage], None]) -> Iterator[None]:
    """Calls `enter` as Inductor starts to generate code, and as it starts to build that."""
    from torch._inductor.graph import GraphLowering

    thread = threading.get_ident()

    def announcing(method: str, stage: Stage) -> contextlib.AbstractContextManager[Any]:
        original = getattr(GraphLowering, method)

        def announce(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread:  # the user may be compiling too
                enter(stage)
            return original(*args, **kwargs)

        return mock.patch.object(GraphLowering, method, announce)

    with announcing("compile_to_module", "codegen"), announcing("_compile_to_module_lines", "run"):
        yield
