"""Recognizes machine problems, such as a full disk, which say nothing about a candidate."""

import errno
import re

from graphmin_widget.checks import kernel_builds
from graphmin_widget.checks.failure import Failure, shortened
from graphmin_widget.checks.report import JobRaised, Report
from graphmin_widget.errors import GraphminError

_FULL = "|".join(str(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_FULL_DISK = re.compile(rf"\[Errno (?:{_FULL})\].*|No space left on device|Disk quota exceeded")
_NO_MEMORY = re.compile(
    r"MemoryError|bad_alloc|(can't|cannot|failed to) allocate memory|out of memory"
    r"|not enough memory|memory exhausted|_ALLOC_FAILED|Thread creation failed",
    re.IGNORECASE,
)
_NO_GPU = re.compile("No CUDA GPUs are available|no CUDA-capable device")
_KILLED_COMPILER = re.compile(
    r"died with Signals SIG(KILL|TERM)|(Killed|Terminated) signal terminated program"
    r"|terminated with signal (9|15)\b|unable to execute command: (Killed|Terminated)"
)
_LOADING_FROM_CACHE = re.compile(
    r"_inductor[/\\](codecache|runtime[/\\](compile_tasks|autotune_cache))\.py"
    r"|compile_tasks\.\w+' has no attribute|triton[/\\]runtime[/\\]cache\.py"
    r"|UnpicklingError|JSONDecodeError"
)
_DAMAGED_SOURCE = re.compile(
    r"\bPCH\b|precompiled.header|\.gch\b|internal compiler error|end of (input|file)|unterminated"
    r"|missing terminating|stray .* in program|does not name a type|#include expects"
    r"|file (truncated|too short|format not recognized)|:1:\d+: (fatal )?error"
)
_ENOUGH_TEXT = 10_000
_NOT_JUDGED = ("not judged",)


def screened(report: Report) -> Report:
    """Returns the report, or raises if it shows a problem that every later job would hit."""
    failure = report.failure
    if failure and (full := _FULL_DISK.search(failure.text)):
        raise full_disk(full[0])
    if failure and failure.identity[:1] == ("InvalidCxxCompiler",):
        raise GraphminError(
            "Inductor found no working C++ compiler, so the model was not tested. Install g++ or "
            'clang++, point CXX at one, or pass backend="aot_eager".'
        )
    return report


def full_disk(evidence: str) -> GraphminError:
    return GraphminError(
        f"A disk is full: {evidence}. What was saved is good. Free some space in the run's "
        "folder, the temporary folder and the compile cache, then go on."
    )


def is_out_of_memory(failure: Failure | None) -> bool:
    return _says(failure, _NO_MEMORY)


def lacks_a_gpu(report: Report) -> bool:
    return _says(report.failure, _NO_GPU)


def is_killed_compiler(failure: Failure | None) -> bool:
    return _says(failure, _KILLED_COMPILER)


def may_be_from_the_cache(failure: Failure) -> bool:
    """True if the failure is worth a rerun with an empty cache, which is slow."""
    if failure.identity[:1] == ("CppCompileError",):
        errors = (line for line in failure.text.splitlines() if "error" in line)
        return any(map(_DAMAGED_SOURCE.search, errors))
    if failure.identity[:1] == (kernel_builds.IDENTITY,):  # every build passes through the cache
        return bool(re.search(r"cache\.py|UnpicklingError|JSONDecodeError", str(failure.identity)))
    is_abrupt = failure.kind in ("exception", "crash") and failure.during != "eager"
    return is_abrupt and bool(_LOADING_FROM_CACHE.search(failure.text))


def not_judged(reason: str) -> Report:
    """Stands in for the report of a job that the machine cannot run."""
    text = f"This candidate was not judged, since it could not be run even alone.\n{reason}"
    title = "Not judged: out of memory, or killed"
    failure = Failure("exception", text, title, _NOT_JUDGED, during="eager")
    return Report([JobRaised(failure)], "error", 0)


def was_judged(failure: Failure | None) -> bool:
    return not failure or failure.identity != _NOT_JUDGED


def _says(failure: Failure | None, words: re.Pattern[str]) -> bool:
    """Searches the message and its cause, but not the source lines in the traceback."""
    if not failure or failure.kind not in ("exception", "crash"):
        return False
    message = re.split(r"\n\n(?:Traceback|Python stack) \(most", failure.text)[0]
    return bool(words.search(shortened(f"{failure.headline}\n{message}", _ENOUGH_TEXT)))
