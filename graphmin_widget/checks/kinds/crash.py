"""A process that dies. Two crashes are the same if their signal or status is."""

import re
import signal

from graphmin_widget import arguments
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, shortened
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
)
from graphmin_widget.checks.report import Entered, Report
from graphmin_widget.runtime.program import FILENAME, Program


def crash(match: str | None = None) -> Check:
    """Looks for a crash of the process: `check=crash("SIGSEGV")`.

    `match` is searched for in the signal's name, the last lines of output and the Python stack.
    """
    return Check(("crash",), arguments.pattern("match", match))


def describe(report: Report, program: Program | None = None) -> Failure:
    """Describes a worker that died or ran out of time."""
    stack = FILENAME.sub("<graph>", _users_part(report.stack))
    nodes = program.nodes_in(stack) if program else []
    where = f" in {nodes[0].operator}" if nodes else ""
    suspects = tuple(node.name for node in nodes)
    during = (report.last(Entered) or Entered("eager")).period
    details = f"\n\nPython stack (most recent call first):\n{stack}" if stack else ""
    if report.ending == "timeout":
        text = f"hang: still running after {report.seconds:.0f} s{details}"
        return Failure("hang", shortened(text), f"Hang{where}", (), suspects, during)
    cause = cause_of(report.status)
    last_output = "\n".join(report.output.strip().splitlines()[-10:])
    text = f"crash: {cause}\n{last_output}".rstrip() + details
    return Failure("crash", shortened(text), f"{cause}{where}", (cause,), suspects, during)


def cause_of(status: int) -> str:
    return signal.Signals(-status).name if status < 0 else f"exit status {status}"


def _users_part(dump: str) -> str:
    """The stack of the thread that ran the job, without our own frames and their callers."""
    thread = dump.rpartition("Current thread")[2]
    frames = re.findall(r'^  File ".*', thread.partition("\n\n")[0], re.MULTILINE)
    ours = (index for index, frame in enumerate(frames) if "graphmin_widget" in frame)
    return "\n".join(frames[: next(ours, None)])


def _is_shown_by(failure: Failure, status: int, output: str) -> bool:
    return failure.identity == (cause_of(status),)


KIND = FailureKind(crash, is_shown_by=_is_shown_by)
