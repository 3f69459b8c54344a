"""An exception: its text, its identity, and the nodes that it points at."""

import dis
import re
import traceback
from pathlib import Path
from types import FrameType

import torch

from graphmin_widget import arguments
from graphmin_widget._torch import tracebacks
from graphmin_widget._torch.fx import is_generated_file
from graphmin_widget.case.functions import Function
from graphmin_widget.case.graph import family_of
from graphmin_widget.checks import device_faults, kernel_builds
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, Period, shortened, skeleton
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    says_headline,
)
from graphmin_widget.checks.suspects import pointed_at
from graphmin_widget.runtime.program import FILENAME, Program

_OUR_FOLDER = str(Path(__file__).parents[1])
_EXAMPLES = str(Path(_OUR_FOLDER, "examples"))  # these count as the user's code
_LIBRARIES = tuple(
    Path(p).parents[n].as_posix() for p, n in ((torch.__file__, 1), (dis.__file__, 0))
)
# The later parts of a compile come first, since the earlier ones call them.
_PARTS_OF_TORCH = {
    "onnx": "the ONNX exporter",
    "_inductor": "Inductor",
    "export": "torch.export",
    "_functorch/_aot_autograd": "AOTAutograd",
    "_dynamo": "Dynamo",
}
_ADVICE = re.compile(r"\s*Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace.*")
_REPEATED_MESSAGE = re.compile(r"(?s)(?<=LoweringException: )(.+?)\1(?=\nFound from)")
_DIAGNOSTIC = re.compile(r"\berror\b[^:\n]*: (.*)")


def exception(match: str | None = None) -> Check:
    """Looks for an exception: `check=exception("out of bounds")`.

    `match` is a regular expression that is searched for in the message and the traceback.
    """
    return Check(("exception",), arguments.pattern("match", match))


def describe(error: BaseException, during: Period, program: Program | None = None) -> Failure:
    chain = chain_of(error)
    inner = chain[-1]
    frames = [frame for link in chain for frame, _ in traceback.walk_tb(link.__traceback__)]
    message = _ADVICE.sub("", f"{type(error).__name__}: {error}").rstrip()
    message = _REPEATED_MESSAGE.sub(r"\1", message)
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
    elif fault := device_faults.named_in(str(inner)):
        # Whichever call next waits for the device raises it, so its location is meaningless.
        headline, identity = skeleton(fault), (device_faults.IDENTITY, fault)
    elif build := kernel_builds.cause_of(inner):
        headline, identity = build[2], (kernel_builds.IDENTITY, *build)
    else:
        headline = skeleton(f"{_name(inner)} {str(inner).strip()}".partition("\n")[0])
        identity = (_name(inner), _place(inner), family_of(operator))

    names = (name for name in map(_name, chain) if name not in tracebacks.WRAPPER_EXCEPTIONS)
    named = next(names, _name(inner))
    near = program.case.graph[suspects[0]].operator if program and suspects else ""
    where = operator or _recognisable_place(outside, near)
    if diagnostic:
        title = f"{named}: {diagnostic[1][:60]}"
    elif identity[0] == kernel_builds.IDENTITY:
        title = f"{identity[1]} while building a kernel"
    else:
        title = f"{named} in {where}" if where else named
    text = f"{message}\n\nTraceback (most recent call last):\n{trace}" if trace else message
    return Failure(
        "exception",
        shortened(FILENAME.sub("<graph>", text).rstrip()),
        title,
        identity,
        tuple(suspects),
        during,
        headline,
    )


def is_from_an_operator(error: BaseException) -> bool:
    """True if a call that a graph makes raised it, and not our own code around that call."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    name = frame.f_code.co_filename
    return is_generated_file(name) or name.startswith(torch.__path__[0])


def _recognisable_place(frames: list[traceback.FrameSummary], near: str) -> str:
    """The user knows their own functions. Of torch, they know only the names of its parts."""
    if not frames:
        return ""
    files = [Path(frame.filename).as_posix() for frame in frames]
    is_a_backend = "/torch/_dynamo/backends/" in files[-1] or files[-1].startswith(_EXAMPLES)
    if files[-1].startswith(_LIBRARIES) and not is_a_backend:
        for folder, part in _PARTS_OF_TORCH.items():
            if any(f"/torch/{folder}/" in file for file in files):
                return f"{part}, near {near}" if near else part
    name = frames[-1].name.replace("_engine_run_backward", "the backward pass")
    return re.sub(r"^torch_dynamo_resume_in_|_at_\d+$", "", name)


def _name(error: BaseException) -> str:
    return type(error).__name__


def chain_of(error: BaseException) -> list[BaseException]:
    """From the exception that was caught to the one that started it."""
    chain = [error]
    while True:
        outer = chain[-1]
        # torch's wrappers hide their cause with `from None`; elsewhere a context may be unrelated.
        wraps = type(outer).__module__.startswith("torch") and _raised_within(outer.__context__)
        inner = tracebacks.wrapped_exception(outer) or outer.__cause__
        inner = inner or (outer.__context__ if wraps else None)
        if not isinstance(inner, BaseException) or inner in chain or not inner.__traceback__:
            return chain
        chain.append(inner)


def _raised_within(error: BaseException | None) -> bool:
    """True if torch caught `error`. False if the user's code was handling it when it called us."""
    trace = error and error.__traceback__
    return bool(trace and trace.tb_frame.f_code.co_filename.startswith(torch.__path__[0]))


def _outside_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not _is_ours(frame.filename)]


def _is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDER) and not filename.startswith(_EXAMPLES)


def _place(error: BaseException) -> str:
    """Where it was raised. Native code has no frames, so the message's first words are added."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    assert trace
    code = trace.tb_frame.f_code
    words = " ".join(skeleton(_last_message(str(error))).split()[:3])
    if _is_generated(trace.tb_frame):
        return words
    place = f"{Path(code.co_filename).resolve().name}:{code.co_name}:{trace.tb_lineno}"
    return (
        place if dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS" else f"{place} {words}"
    )


def _last_message(text: str) -> str:
    """TorchScript puts its own traceback first."""
    lines = text.strip().splitlines() or [""]
    return lines[-1] if "TorchScript" in lines[0] else lines[0]


def _is_generated(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    is_graph = FILENAME.match(filename) or is_generated_file(filename)
    return bool(is_graph or tracebacks.is_inductor_output(frame) or _is_ours(filename))


def _operator(frames: list[FrameType]) -> str:
    """The operator of the innermost node being run or lowered, or else the one being called."""
    for node in tracebacks.nodes_being_run(frames):
        if callable(node.target):
            return Function.of(node.target).label
        if node.op == "call_method":
            return node.target
    return next((Function.of(op).label for op in tracebacks.operators_being_called(frames)), "")


def _is_shown_by(failure: Failure, status: int, output: str) -> bool:
    if failure.is_fatal:  # whichever library is called next reports a kernel's fault
        return status != 0 and bool(device_faults.named_in(output))
    if failure.identity[-1:] == ("exit",):
        return status != 0 and "Traceback" not in output
    return says_headline(failure, status, output)


KIND = FailureKind(exception, is_shown_by=_is_shown_by)
