"""Notices when Dynamo splits a function into several graphs."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def noticed(tell: Callable[[str], None]) -> Iterator[None]:
    """Calls `tell` with Dynamo's reason if it breaks a graph or skips a function in the block."""
    from torch._dynamo.utils import counters

    before = counters["graph_break"] + counters["unimplemented"]
    try:
        yield
    finally:
        if reasons := counters["graph_break"] + counters["unimplemented"] - before:
            tell(next(iter(reasons)).strip().partition("\n")[0])
