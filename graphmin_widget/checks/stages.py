"""Notices where Inductor starts to build generated code, which is most of a query's cost."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock


class PastTheFailure(BaseException):
    """Not an `Exception`, so that torch does not wrap it or fall back."""


@contextlib.contextmanager
def before_building(callback: Callable[[], None]) -> Iterator[None]:
    from torch._inductor.graph import GraphLowering

    build, thread = GraphLowering._compile_to_module_lines, threading.get_ident()

    def notice(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:  # the user may be compiling too
            callback()
        return build(*args, **kwargs)

    with mock.patch.object(GraphLowering, "_compile_to_module_lines", notice):
        yield
