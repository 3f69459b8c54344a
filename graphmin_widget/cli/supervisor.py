"""Runs `graphmin run SCRIPT` in a child process, so that the script cannot take the command down.

If the child crashes or hangs in compiled code, it is run once more, and stopped just before that.
This module does not import torch.
"""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil

from graphmin_widget.cli import ranks
from graphmin_widget.cli.output import EXIT_CODES, STOPPED, Report, say
from graphmin_widget.cli.stopping import REASONS
from graphmin_widget.system.heartbeat import Activity, Beat, Heartbeat

_VARIABLE = "GRAPHMIN_SUPERVISION"
_CHILD = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "from graphmin_widget.cli import main; main()"
)
_PLACES = {
    Activity.CALL: "in compiled call {}",
    Activity.COMPILE: "while compiling a graph of call {}",
    Activity.FORWARD: "in a graph of compiled call {}",
    Activity.BACKWARD: "in the backward pass of compiled call {}",
}
# In seconds. Only a graph's forward run never has to wait for a compiler.
_LIMIT_TO_RUN, _LIMIT_TO_COMPILE, _EXTRA_TO_COMPILE = 120, 600, 60
_TIMES_THE_LONGEST = 10
_SHORTEST_TIMEOUT = 30
_TIME_TO_OBEY = 10
_POLL = 0.1
DEVICE_FAILED = 215  # the child's status after a kernel's fault


@dataclass(frozen=True)
class Supervision:
    """What the child is told."""

    heartbeat: str
    seed: int  # so that a script that sets no seed does the same again
    started: float
    stop_before: int = 0
    ending: str = ""  # how the first run ended
    status: int = 0
    timeout: float | None = None


def supervision() -> Supervision | None:
    """Returns the parent's orders if this is the child, which then ends when the parent does."""
    if not (orders := os.environ.pop(_VARIABLE, None)):
        return None
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    return Supervision(**json.loads(orders))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(EXIT_CODES["terminated"])


@dataclass(frozen=True)
class _Ending:
    status: int
    beat: Beat
    killed_for: str = ""  # "hang", or a key of STOPPED
    longest: float = 0.0  # the slowest compile or run that finished

    def __str__(self) -> str:
        place = _PLACES.get(self.beat.activity, "outside compiled code").format(self.beat.call)
        if self.killed_for:
            return f"made no progress for {time.time() - self.beat.since:.0f} s {place}"
        if self.status == DEVICE_FAILED:
            return f"had a kernel fail on the device {place}"
        if self.status < 0:
            return f"died of {signal.Signals(-self.status).name} {place}"
        return f"ended its process with status {self.status} {place}"


def supervise(as_json: bool, timeout: float | None, budget: float | None) -> int:
    """Returns the command's exit code."""
    with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
        orders = Supervision(str(Path(folder, "heartbeat")), secrets.randbits(31), time.time())
        ending = _run_child(orders, timeout, budget)
        is_fault = ending.killed_for in ("", "hang") and ending.beat.activity in _PLACES
        if is_fault and not ranks.is_distributed():
            say(f"The script {ending}. Running it again, to stop just before that.")
            orders = replace(
                orders, stop_before=ending.beat.event, ending=str(ending), status=ending.status
            )
            if ending.killed_for and not timeout:
                orders = replace(orders, timeout=max(_SHORTEST_TIMEOUT, 3 * ending.longest))
            ending = _run_child(orders, timeout, budget)
    has_reported = ending.beat.activity == Activity.OTHER and ending.status >= 0
    code = ending.status if has_reported else _report(ending, as_json, bool(orders.stop_before))
    ranks.wait_for_the_others()
    return code


def _report(ending: _Ending, as_json: bool, is_second_run: bool) -> int:
    report = Report(as_json)
    if ending.killed_for in STOPPED:
        report.fail(ending.killed_for, f"{STOPPED[ending.killed_for]}, so there is no result.")
    elif ending.beat.activity in (Activity.OTHER, Activity.CHECK):
        report.fail(
            "error",
            f"Error: graphmin's own process ended with status {ending.status}. If it ran out of "
            "memory, use a smaller batch.",
        )
    else:
        why = "No graph was running, so there is nothing to shrink."
        if ending.beat.activity in _PLACES:
            why = "It cannot be run again under torchrun. Run it in one process to shrink that."
        if is_second_run:
            why = "That is not where it ended the first time. Try --call with an earlier number."
        report.fail("error", f"Error: The script {ending}. {why}")
    return EXIT_CODES[report.outcome]


def _run_child(orders: Supervision, timeout: float | None, budget: float | None) -> _Ending:
    heartbeat = Heartbeat(Path(orders.heartbeat))
    heartbeat.write(Beat(Activity.OTHER))
    flags = ["-u"] if "-u" in sys.orig_argv[:2] else []
    command = [sys.executable, *flags, "-c", _CHILD, json.dumps(sys.path), *sys.argv[1:]]
    child = subprocess.Popen(command, env=os.environ | {_VARIABLE: json.dumps(asdict(orders))})
    stops = {"budget": orders.started + budget} if budget else {}  # and when each was asked for
    longest = 0.0
    with _forwarding_signals(child, stops):
        last = heartbeat.read()
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = child.wait(_POLL)
                ignored = next(iter(stops.keys() - {"budget"}), "") if status < 0 else ""
                return _Ending(status, heartbeat.read(), ignored)
            beat, now = heartbeat.read(), time.time()
            if beat != last and last.activity in _PLACES:
                longest = max(longest, beat.since - last.since)
            last = beat
            overdue = [reason for reason, then in stops.items() if now > then + _TIME_TO_OBEY]
            if now - beat.since > _limit(beat.activity, timeout, longest):
                overdue.append("hang")
            if overdue and beat.activity != Activity.OTHER:
                return _Ending(_kill(child), beat, overdue[0], longest)


def _limit(activity: Activity, timeout: float | None, longest: float) -> float:
    if activity == Activity.FORWARD:
        return timeout or max(_LIMIT_TO_RUN, _TIMES_THE_LONGEST * longest)
    # Uncompiled code may be waiting for data, and one rank may be waiting for another.
    is_timed = activity in _PLACES or (activity == Activity.SCRIPT and timeout)
    if not is_timed or ranks.is_distributed():
        return float("inf")
    if timeout:
        return timeout + _EXTRA_TO_COMPILE
    return max(_LIMIT_TO_COMPILE, _TIMES_THE_LONGEST * longest)


@contextlib.contextmanager
def _forwarding_signals(child: subprocess.Popen[bytes], stops: dict[str, float]) -> Iterator[None]:
    def forward(number: int, _: object) -> None:
        stops.setdefault(REASONS[signal.Signals(number)], time.time())
        child.send_signal(number)

    before = {number: signal.signal(number, forward) for number in REASONS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _kill(child: subprocess.Popen[bytes]) -> int:
    descendants = psutil.Process(child.pid).children(recursive=True)
    if os.name == "posix":
        child.send_signal(signal.SIGABRT)  # faulthandler prints where it is stuck
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_TIME_TO_OBEY)
    child.kill()
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
    return child.wait()
