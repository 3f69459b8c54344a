"""Trouble with the machine. It stops a run, as it says nothing about the candidate."""

import errno
import re

from graphmin_widget.checks.report import Report
from graphmin_widget.errors import GraphminError

_FULL = "|".join(str(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_FULL_DISK = re.compile(rf"\[Errno (?:{_FULL})\].*|No space left on device|Disk quota exceeded")


def screened(report: Report) -> Report:
    failure = report.last("error") or report.last("failure")
    if failure and (full := _FULL_DISK.search(failure.text)):
        raise GraphminError(
            f"A disk is full: {full[0]}. What was saved is good. Free some space in the run's "
            "folder, the temporary folder and the compile cache, then go on."
        )
    if failure and failure.identity[:1] == ("InvalidCxxCompiler",):
        raise GraphminError(
            "Inductor found no working C++ compiler, so the model was not tested. Install g++ or "
            'clang++, point CXX at one, or pass backend="aot_eager".'
        )
    return report
