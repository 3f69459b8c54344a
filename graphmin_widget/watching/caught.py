"""`with capture() as caught:` watches a block, and keeps the compiled run that goes wrong."""

import contextlib
import sys
import traceback
from types import TracebackType

from graphmin_widget._torch import compiled, tracebacks
from graphmin_widget.capturing.call import Call
from graphmin_widget.checks import device_faults, exceptions
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError
from graphmin_widget.runtime import accelerators
from graphmin_widget.watching.program_report import LastCall, ProgramReport
from graphmin_widget.watching.sighting import Sighting
from graphmin_widget.watching.watcher import Orders, Stop, Watcher


class Caught:
    """What went wrong in a `capture()` block. Pass it to `debug` or `minimize`.

    `error` is the exception from a compiled call that ended the block, or None.
    """

    def __init__(self, announces: bool = True, orders: Orders | None = None) -> None:
        self._announces, self._orders = announces, orders or Orders()
        self.error: Exception | None = None
        self._report: ProgramReport | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Caught":
        self._watcher, self.error = Watcher(self._orders, _say), None
        self._stack.enter_context(self._watcher.watching())
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._stack.close()
        watcher = self._watcher
        del self._watcher
        in_backward = bool(watcher.in_backward) and tracebacks.passes_through_backward(trace)
        is_compiled = in_backward or tracebacks.passes_through_compiled_code(trace)
        is_compiled |= watcher.exports.has_seen_one and tracebacks.passes_through_export(trace)
        if isinstance(error, Exception) and is_compiled and watcher.tally.calls:
            self.error = error
        self._report = report = _report_of(watcher, error, self.error is not None)
        if self.error and self._announces:
            traceback.print_exception(self.error)
        if self._announces and accelerators.is_this_process_poisoned():
            _say(device_faults.RESTART)
        elif self._announces and (news := report.news()):
            _say(f"{news}\nOpen it with graphmin_widget.debug(caught).")
        return self.error is not None or isinstance(error, Stop)

    @property
    def failure(self) -> Failure | None:
        return exceptions.describe(self.error, "run") if self.error else None

    @property
    def has_calls(self) -> bool:
        return bool(self._report and self._report.last_calls)

    @property
    def calls(self) -> list[Call]:
        return [last.call for last in self.report.last_calls]

    @property
    def report(self) -> ProgramReport:
        if not (self._report and self.has_calls):
            raise GraphminError(
                "Nothing was compiled or exported inside the `with capture()` block. "
                "Put the failing step inside it, or pass the model and its inputs to debug()."
            )
        return self._report


def _report_of(watcher: Watcher, error: BaseException | None, is_compiled: bool) -> ProgramReport:
    inspector, recent, shapes = (
        watcher.inspector,
        watcher.recent.latest_first,
        compiled.seen_shapes(),
    )
    failure = exceptions.describe(error, "run") if isinstance(error, Exception) else None
    sightings = inspector.sightings
    if watcher.stopped_at:
        sightings = [watcher.stopped_at]
        recent = [each for each in recent if each.moment.call == watcher.stopped_at.moment.call]
    elif watcher.orders.before_call and isinstance(error, Stop):
        recent = recent[:1]
    elif is_compiled and failure and isinstance(error, Exception):
        if tracebacks.passes_through_backward(error.__traceback__):
            for each in recent:  # backward runs through every function
                each.ran_backward = True
            if run := watcher.in_backward:
                sightings.insert(0, Sighting.of_error(error, run.moment, run.cases))
        else:
            recent = recent[:1]
            sightings.sort(key=lambda each: not (each.failure and each.failure.is_same_as(failure)))
    is_checked = not watcher.orders.before_call
    return ProgramReport(
        watcher.tally.watched(),
        watcher.orders.check,
        tuple(sightings),
        tuple(inspector.random_samples),
        tuple(LastCall(r.moment, r.call(shapes), r.is_covered and is_checked) for r in recent),
        failure,
        is_compiled,
        inspector.nans.arrival,
        isinstance(error, Stop),
        watcher.has_recompiled,
        watcher.orders.script,
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
