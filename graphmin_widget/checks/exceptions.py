"""Describes an exception: its text, what makes it the same one later, and the nodes it names."""

import dis
import re
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import fx
from torch._ops import OperatorBase, OpOverloadPacket

from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import family_of
from graphmin_widget.checks.failure import Failure, Period, shortened, skeleton
from graphmin_widget.checks.suspects import locals_of, pointed_at
from graphmin_widget.runtime.program import FILENAME, Program

_OUR_FOLDER = str(Path(__file__).parents[1])
_EXAMPLES = str(Path(_OUR_FOLDER, "examples"))  # they stand for a user's code
_ADVICE = re.compile(r"\s*Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace.*")
_SAID_TWICE = re.compile(r"(?s)(?<=LoweringException: )(.+?)\1(?=\nFound from)")  # by Inductor
_DIAGNOSTIC = re.compile(r"\berror\b[^:\n]*: (.*)")
_KERNEL_FAULT = re.compile(
    r"(?:(?:CUDA|HIP) error|Triton Error \[\w+\]): (?:an )?(device-side assert|misaligned address"
    r"|illegal memory access|illegal instruction|unspecified launch failure)"
)
_WRAPPERS = ("BackendCompilerFailed", "InductorError", "InternalTorchDynamoError")


def describe(error: BaseException, during: Period, program: Program | None = None) -> Failure:
    chain = _chain(error)
    inner = chain[-1]
    frames = [frame for link in chain for frame, _ in traceback.walk_tb(link.__traceback__)]
    message = _ADVICE.sub("", f"{type(error).__name__}: {error}").rstrip()
    message = _SAID_TWICE.sub(r"\1", message)
    outside = _outside_frames(inner)
    trace = "".join(traceback.format_list(outside))

    suspects, operator = [], _operator(frames)
    if program:
        first_line = f"{operator} {str(inner).strip()}".partition("\n")[0]
        suspects = pointed_at(program, frames, first_line, f"{message}\n{trace}")
        if not operator and (raising := program.nodes_in(trace)):
            operator = raising[0].operator

    cpp_output = next((getattr(e, "output", "") for e in chain if "CompileError" in _name(e)), "")
    if diagnostic := _DIAGNOSTIC.search(cpp_output):
        headline, operator = skeleton(diagnostic[1]), ""
        identity: tuple[str, ...] = ("CppCompileError", headline)
    elif fault := _KERNEL_FAULT.search(str(inner)):
        # Whichever call next waits for the device raises it, so the place says nothing.
        headline, identity = fault[1], ("kernel fault", fault[1])
    else:
        headline = skeleton(f"{_name(inner)} {str(inner).strip()}".partition("\n")[0])
        identity = (_name(inner), _place(inner), family_of(operator))

    named = next((_name(link) for link in chain if _name(link) not in _WRAPPERS), _name(inner))
    where = operator or (outside[-1].name if outside else "")
    text = f"{message}\n\nTraceback (most recent call last):\n{trace}" if trace else message
    return Failure(
        "exception",
        shortened(FILENAME.sub("<graph>", text).rstrip()),
        f"{named}: {diagnostic[1][:60]}"
        if diagnostic
        else f"{named} in {where}"
        if where
        else named,
        identity,
        tuple(suspects),
        during,
        headline,
    )


def _name(error: BaseException) -> str:
    return type(error).__name__


def _chain(error: BaseException) -> list[BaseException]:
    """From the exception that was caught to the one that started it."""
    chain = [error]
    while True:
        outer = chain[-1]
        # torch's wrappers hide their cause with `from None`; elsewhere a context may be unrelated.
        wraps = type(outer).__module__.startswith("torch") and _raised_within(outer.__context__)
        inner = getattr(outer, "inner_exception", None) or outer.__cause__
        inner = inner or (outer.__context__ if wraps else None)
        if not isinstance(inner, BaseException) or inner in chain or not inner.__traceback__:
            return chain
        chain.append(inner)


def _raised_within(error: BaseException | None) -> bool:
    """False for one that the user's own code was handling when it called us."""
    trace = error and error.__traceback__
    return bool(trace and trace.tb_frame.f_code.co_filename.startswith(torch.__path__[0]))


def _outside_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not _is_ours(frame.filename)]


def _is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDER) and not filename.startswith(_EXAMPLES)


def _place(error: BaseException) -> str:
    """Where it was raised. Native code has no frames, so its message's first words stand in."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    assert trace
    code = trace.tb_frame.f_code
    words = " ".join(skeleton(_last_message(str(error))).split()[:3])
    if _is_generated(trace.tb_frame):
        return words
    place = f"{Path(code.co_filename).name}:{code.co_name}:{trace.tb_lineno}"
    return (
        place if dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS" else f"{place} {words}"
    )


def _last_message(text: str) -> str:
    """TorchScript puts its own traceback first."""
    lines = text.strip().splitlines() or [""]
    return lines[-1] if "TorchScript" in lines[0] else lines[0]


def _is_generated(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    is_wrapper = frame.f_globals.get("__name__", "").startswith(
        "torch._inductor.runtime.compile_tasks."
    )
    is_graph = FILENAME.match(filename) or filename.startswith("<eval_with_key>")
    return bool(is_graph or is_wrapper or _is_ours(filename))


def _operator(frames: list[FrameType]) -> str:
    """The operator of the innermost node being run or lowered, or else the one being called."""
    for frame in reversed(frames):
        if frame.f_code.co_name == "run_node":
            for node in locals_of(frame, fx.Node):
                if node.op == "call_function":
                    return Function.of(node.target).label
                if node.op == "call_method":
                    return node.target
    calls = (frame for frame in frames if frame.f_code.co_name == "__call__")
    operators = (op for frame in calls for op in locals_of(frame, OperatorBase | OpOverloadPacket))
    return next((Function.of(op).label for op in operators if _is_aten_like(op)), "")


def _is_aten_like(op: Any) -> bool:
    return not isinstance(op, torch._ops.HigherOrderOperator)
