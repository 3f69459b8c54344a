"""Frees what torch cached for our graphs. `torch._dynamo.reset()` would drop the user's too."""

import contextlib
import linecache
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from torch.fx import graph_module

_method_from_src = graph_module._method_from_src


@contextlib.contextmanager
def afterwards(ours: re.Pattern[str]) -> Iterator[None]:
    """After the block, clears the caches for code whose file name matches `ours`."""
    backends = set(_table("eval_frame", "cached_backends"))
    graph_module._method_from_src = _method_that_frees_its_source
    try:
        yield
    finally:
        graph_module._method_from_src = _method_from_src
        cached = _table("eval_frame", "cached_backends")
        for key in set(cached) - backends:
            cached.pop(key, None)
        if "torch._dynamo.convert_frame" in sys.modules:
            _forget_compiled_code(ours)


def _method_that_frees_its_source(*args: Any, **kwargs: Any) -> Any:
    """Frees a `GraphModule`'s source along with its code. fx would keep it forever."""
    method = _method_from_src(*args, **kwargs)
    if (name := method.__code__.co_filename).startswith("<eval_with_key>"):
        weakref.finalize(method.__code__, _forget_source, name).atexit = False
    return method


def _forget_source(name: str) -> None:
    graph_module._loader.eval_cache.pop(name, None)
    linecache.cache.pop(name, None)


def _forget_compiled_code(ours: re.Pattern[str]) -> None:
    from torch._dynamo import convert_frame, eval_frame

    with convert_frame.compile_lock:
        for tracker in (convert_frame.input_codes, convert_frame.output_codes):
            for code in filter(None, [reference() for reference in tracker.seen]):
                if ours.match(code.co_filename) and code.co_filename not in linecache.cache:
                    eval_frame.reset_code(code)
            tracker.seen[:] = [reference for reference in tracker.seen if reference()]
        for table in (_table("pgo", "_CODE_STATE"), _table("funcname_cache", "cache")):
            for key in list(table):
                name = getattr(key, "filename", key)
                if ours.match(name) and name not in linecache.cache:  # or it is still running
                    del table[key]


def _table(module: str, name: str) -> dict[Any, Any]:
    """Empty if Dynamo is not loaded, or has no such table in this version."""
    return getattr(sys.modules.get(f"torch._dynamo.{module}"), name, None) or {}
