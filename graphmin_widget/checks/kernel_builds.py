"""Describes an error from building a kernel alike, whether or not a subprocess built it."""

import re
import traceback
from pathlib import Path

from graphmin_widget.checks.failure import skeleton

IDENTITY = "kernel build"
_FRAME = re.compile(r'^  File "(.*)", line \d+, in (.*)\n(?: {4}.*\n)*', re.MULTILINE)
_NEXT_IN_CHAIN = re.compile(r"\n\n(?:The above exception|During handling of)")


def cause_of(error: BaseException) -> tuple[str, str, str] | None:
    """The type, place and words of the first error, if `error` is Triton's or a subprocess's."""
    if type(error).__name__ == "SubprocException":
        text = _NEXT_IN_CHAIN.split(str(error))[0]
    else:
        text = "".join(traceback.format_exception(error, chain=False))
        if not re.search(r'File ".*[/\\]triton[/\\](compiler|backends|language)[/\\]', text):
            return None
    if not (frames := list(_FRAME.finditer(text))):
        return None
    last = frames[-1]
    message = text[last.end() :].strip().splitlines() or [""]
    name = message[0].partition(":")[0].rpartition(".")[2]
    # Triton quotes the kernel first, and says what is wrong with it last.
    words = message[-1] if name.endswith("CompilationError") else message[0].partition(":")[2]
    return name, f"{Path(last[1]).name}:{last[2]}", skeleton(words)
