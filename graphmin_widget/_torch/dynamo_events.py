"""Reports graph breaks, recompiles and skipped functions, as Dynamo decides on them."""

import contextlib
import re
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal
from unittest import mock

_COMPILE_ID = re.compile(r"^\d+/\d+: ")


@dataclass(frozen=True)
class DynamoEvent:
    kind: Literal["graph_break", "recompile", "fallback"]
    reason: str
    stack: tuple[tuple[str, int], ...]  # files and lines, the innermost last


@contextlib.contextmanager
def noticed(tell: Callable[[DynamoEvent], None]) -> Iterator[None]:
    from torch._dynamo import convert_frame, symbolic_convert

    translator, converter = symbolic_convert.InstructionTranslatorBase, convert_frame.ConvertFrame
    log_break, convert = translator.log_graph_break, converter.__call__
    reasons_for, compile_frame = (
        convert_frame.get_and_maybe_log_recompilation_reasons,
        convert_frame._compile,
    )
    last = threading.local()

    def on_break(tracer: Any, code_options: Any, reason: str, exc: Any) -> None:
        if not exc.logged:
            stack = _places(getattr(exc, "real_stack", None)) or _start_of(tracer.f_code)
            tell(DynamoEvent("graph_break", str(getattr(exc, "msg", exc)), stack))
        log_break(tracer, code_options, reason, exc)

    def on_recompile(entries: Any, frame: Any, *args: Any, **kwargs: Any) -> list[str]:
        reasons = reasons_for(entries, frame, *args, **kwargs)
        last.guard = _COMPILE_ID.sub("", reasons[0]) if reasons else ""
        return reasons

    def on_compile(code: CodeType, *args: Any, **kwargs: Any) -> Any:
        last.guard = last.error = None
        try:
            return compile_frame(code, *args, **kwargs)
        except Exception as error:
            last.error = str(getattr(error, "msg", f"{type(error).__name__}: {error}"))
            if "recompile limit" in last.error:
                last.error, last.guard = f"{last.error}\nThe last guard to fail: {last.guard}", None
            raise
        finally:
            if last.guard:
                tell(DynamoEvent("recompile", last.guard, _start_of(code)))

    def on_frame(own: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
        last.error = None
        result = convert(own, frame, *args, **kwargs)
        if last.error:  # Dynamo has swallowed it, and the function runs uncompiled
            tell(DynamoEvent("fallback", last.error, _start_of(frame.f_code)))
        return result

    with (
        mock.patch.object(translator, "log_graph_break", on_break),
        mock.patch.object(converter, "__call__", on_frame),
        mock.patch.multiple(
            convert_frame, get_and_maybe_log_recompilation_reasons=on_recompile, _compile=on_compile
        ),
    ):
        yield


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """Leaves Dynamo's counters as they were, since a program may read them."""
    from torch._dynamo.utils import counters

    before = {name: counter.copy() for name, counter in counters.items()}
    try:
        yield
    finally:
        counters.clear()
        counters.update(before)


def _places(stack: traceback.StackSummary | None) -> tuple[tuple[str, int], ...]:
    return tuple((frame.filename, frame.lineno or 0) for frame in stack or ())


def _start_of(code: CodeType) -> tuple[tuple[str, int], ...]:
    return ((code.co_filename, code.co_firstlineno),)
