"""Makes the finding that a process could not record itself, because it crashed or hangs."""

import contextlib
import json
import time
from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.check import DEVICE_FAULT, Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.history.evidence import Evidence
from graphmin_widget.history.watched import Finding, Moment
from graphmin_widget.record.events import Sealed, Seen
from graphmin_widget.record.process import ProcessRecord
from graphmin_widget.runtime.user_source import cited
from graphmin_widget.system.heartbeat import Activity, Beat
from graphmin_widget.watching.command_recorder import DEVICE_FAULT_FILE, STACK_FILE
from graphmin_widget.watching.crash_notes import CrashNotes
from graphmin_widget.watching.findings import line_of_stack, lines_around

PLACES = {
    Activity.FORWARD: "in a graph",
    Activity.COMPILE: "while a graph was compiled",
    Activity.BACKWARD: "in the backward pass",
    Activity.CALL: "outside any graph",
    Activity.EXPORT: "in an export",
    Activity.COMMUNICATING: "in a graph that talks to other processes",
}
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}


def stack_of(process: ProcessRecord) -> str:
    """What Python wrote as the process died, or ""."""
    with contextlib.suppress(OSError):
        text = (process.folder / STACK_FILE).read_text(errors="replace")
        return text.partition("\nExtension modules")[0].strip()
    return ""


def signal_of(process: ProcessRecord) -> str:
    first = stack_of(process).partition("\n")[0]
    return next((name for words, name in _SIGNALS.items() if words in first), "")


def of_crash(process: ProcessRecord, cause: str) -> Seen:
    title = f"{cause} {PLACES[process.beat.activity]}"
    return _seen(process, process.beat, Check(("crash",)), title, stack_of(process))


def of_hang(process: ProcessRecord, seconds: float) -> Seen:
    title = f"No progress for {seconds:.0f} s {PLACES[process.beat.activity]}"
    stack = stack_of(process).partition("\n\n")[2]  # without the signal that we sent for it
    return _seen(process, process.beat, Check(("hang",)), title, stack)


def of_device_fault(process: ProcessRecord) -> Seen | None:
    try:
        (activity, *rest), text = json.loads((process.folder / DEVICE_FAULT_FILE).read_bytes())
    except (OSError, ValueError):
        return None
    fault = device_faults.named_in(text)
    title = f"A kernel failed on the device: {fault}"
    failure = Failure("exception", text, title, (device_faults.IDENTITY, fault))
    return _seen(process, Beat(Activity(activity), *rest), DEVICE_FAULT, title, text, failure)


def _seen(
    process: ProcessRecord,
    beat: Beat,
    check: Check,
    title: str,
    reason: str,
    failure: Failure | None = None,
) -> Seen:
    notes, in_backward = CrashNotes(process.folder), beat.activity == Activity.BACKWARD
    cases: tuple[Case, ...] = ()
    with contextlib.suppress(Exception):  # the verdict then says that no graph was saved
        case = notes.case_of(beat.graph)
        cases = (replace(case, settings=replace(case.settings, backward=in_backward)),)
    function, test = notes.place_of(beat.graph)
    moment = Moment(beat.call, function, in_backward, beat.nth, process.started.label, test)
    file, line = line_of_stack(reason)
    location, kind = cited(file, line), check.kinds[0]
    finding = Finding(kind, title, location, 1, moment, reason, lines_around(file, line))
    evidence = Evidence(check, failure, cases, operators=notes.operators_of(beat.graph))
    return Seen(finding, f"{kind} {title}", time.time(), Sealed.of(evidence))
