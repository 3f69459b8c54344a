"""Hooks into compiled calls and their graphs, and hands each run to the `Inspector`."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import autograd_graph, compiled, graph_hooks
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing.call import Call, overridden
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.check import DEVICE_FAULT, Check
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.system.heartbeat import Activity, Beat, Heartbeat
from graphmin_widget.watching.exports import ExportCall, Exports
from graphmin_widget.watching.gradient_hooks import Flow, GradientHooks
from graphmin_widget.watching.inspector import Inspector
from graphmin_widget.watching.nan_trail import Taint, taint_of
from graphmin_widget.watching.program_report import UserScript
from graphmin_widget.watching.recent_calls import RecentCall, RecentCalls
from graphmin_widget.watching.replica import Replica, forward_results
from graphmin_widget.watching.sighting import Run, Sighting
from graphmin_widget.watching.tally import counted
from graphmin_widget.watching.watched_graph import Unwatchable, WatchedGraph, require_plain

_FIRST_REPORT, _LONGEST_SILENCE = 5.0, 60.0  # seconds
_watchers: list["Watcher"] = []  # the innermost block is the last, and does the checking


class Stop(BaseException):
    """Ends the watched block. `except Exception` in the user's code does not catch it."""


@dataclass(frozen=True)
class Orders:
    """What to look for, and when to end the block."""

    check: Check = field(default_factory=Check)
    stops: bool = False
    calls_after_nan: int = 0  # how long to wait for a compiler's fault after the user's own NaN
    before_call: int = 0  # stop there, and check nothing
    before_event: int = 0  # stop there, because an earlier run of the program ended there
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    what_ended_it: Check = field(default_factory=lambda: Check(("crash", "hang")))  # at that event
    script: UserScript | None = None
    on_device_fault: Callable[[Exception], None] | None = None


@dataclass
class _OpenCall:
    entry: compiled.Entry
    recent: RecentCall  # of the outermost call
    beat: Beat
    graphs_run: int = 0


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.calls: list[_OpenCall] = []
        # A search with workers=0 compiles in a thread of its own.
        self.is_ours = threading.current_thread().name.startswith("graphmin")


class Watcher:
    def __init__(self, orders: Orders, say: Callable[[str], None]) -> None:
        self.orders, self._say = orders, say
        self.inspector, self.recent = Inspector(orders.check), RecentCalls()
        self.tally = self.inspector.tally
        self.stopped_at: Sighting | None = None  # `orders.before_event`
        self.in_backward: Run | None = None
        self.has_recompiled = False
        self._thread, self._owner = _ThisThread(), threading.get_ident()
        self._lock = threading.RLock()
        self.exports = Exports(
            self._add_export,
            self._exporting,
            lambda: self._thread.is_ours,
            self.tally.count_unchecked,
        )
        self._events, self._last_begun = 0, Beat(Activity.SCRIPT)
        self._recompiled: weakref.WeakSet[Any] = weakref.WeakSet()
        self._silence, self._reported = _FIRST_REPORT, time.monotonic()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(compiled.watching(self._enter))
            stack.enter_context(self.exports.watching())
            if not _watchers:
                stack.enter_context(graph_hooks.wrapping(_wrap))
            _watchers.append(self)
            stack.callback(_watchers.remove, self)
            self._beat(Beat(Activity.SCRIPT))
            yield

    # Calls.

    def _enter(self, entry: compiled.Entry) -> Callable[[Any], None] | None:
        calls = self._thread.calls
        if self._thread.is_ours or graph_hooks.is_torchs_own_call():
            return None
        self._stop_if_due()
        if calls:
            recent = calls[0].recent
        else:
            with self._lock:
                recent = self.recent.add(entry, self.tally.count_call())
            if recent.moment.call == self.orders.before_call:
                raise Stop
            self._report_progress()
        self._recompile_once(entry)
        calls.append(_OpenCall(entry, recent, self._begin(Activity.CALL, recent.moment, tuple)))
        return self._leave

    def _recompile_once(self, entry: compiled.Entry) -> None:
        if entry.context not in self._recompiled and not self.orders.before_call:
            self._recompiled.add(entry.context)
            self.has_recompiled |= graph_hooks.discard_unwrapped(
                entry.function, entry.context.callback
            )

    def _leave(self, result: Any) -> None:
        calls, nans = self._thread.calls, self.inspector.nans
        call = calls.pop()
        if calls:
            calls[-1].graphs_run += call.graphs_run
        elif result is compiled.RAISED:
            call.recent.config = call.entry.config()
        else:
            if not call.graphs_run:
                call.recent.is_covered = False
                self.tally.count_unchecked("calls that ran no compiled graph")
            if not nans.source:
                with self._checking(call.recent):
                    is_unknown = result is compiled.UNKNOWN and nans.is_pending
                    taint = Taint.NAN if is_unknown else taint_of(tree_leaves(result))
                    nans.call_returned(call.recent.moment, taint)
        self._resume()
        if result is not compiled.RAISED:
            self._stop_if_due()

    def _add_export(self, label: str, call: Call, origin: ExportCall | None) -> ExportCall:
        with self._lock:
            export = ExportCall(Moment(self.tally.count_call(), label), call)
            self.recent.add_export(export, origin)
        if export.moment.call == self.orders.before_call:
            raise Stop
        return export

    @contextlib.contextmanager
    def _exporting(self, export: ExportCall) -> Iterator[None]:
        """Export uses Dynamo for its own ends, and those graphs are not the user's."""
        self._begin(Activity.CALL, export.moment, tuple)
        self._thread.is_ours = True
        try:
            yield
        finally:
            self._thread.is_ours = False
            self._resume()

    # Graphs.

    def compile(
        self, module: fx.GraphModule, examples: list[Any], compile_graph: Callable[[], Any]
    ) -> Callable[..., Any]:
        if self._thread.is_ours or not self._thread.calls or graph_hooks.is_torchs_own_call():
            return compile_graph()
        call = self._thread.calls[-1]
        call.recent.config = config = call.entry.config()
        settings = overridden(Settings(config=config), compiled.settings_of(call.entry.context))
        graph: WatchedGraph | Exception
        try:
            graph = WatchedGraph(module, replace(settings, device=_device_of(examples)))
        except Exception as error:
            graph = error.with_traceback(None)
        cases = partial(self._cases_from, graph, list(map(graph_hooks.concrete, examples)))
        self._begin(Activity.COMPILE, call.recent.moment, cases)
        try:
            return partial(_run, graph, compile_graph())
        except Exception as error:
            if graph_hooks.is_backend_error(error):
                self._raised(error, call.recent, cases)
            raise
        finally:
            self._resume()

    def run(self, graph: WatchedGraph | Exception, function: Callable[..., Any], args: Any) -> Any:
        if self._thread.is_ours or not self._thread.calls or self.orders.before_call:
            return function(*args)
        call, replica, hooks = self._thread.calls[-1], None, None
        recent, moment = call.recent, call.recent.moment
        call.graphs_run += 1
        beat = self._begin(Activity.FORWARD, moment, partial(self._cases_from, graph, args))
        with self._checking(recent):
            if isinstance(graph, Exception):
                raise graph.with_traceback(None)
            require_plain(inputs := (*args, *graph.held))
            self._beat(beat)  # eager mode can crash or hang too
            replica, hooks = Replica(graph, inputs), GradientHooks(inputs)
        self._beat(beat)
        try:
            returned = function(*args)
            accelerators.synchronize(replica.graph.settings.device if replica else "cpu")
        except Exception as error:
            self._end_if_device_failed(error)
            if replica and not graph_hooks.is_control_flow(error):
                self._raised(error, recent, lambda: Run(replica, moment).cases)
            self._resume()
            raise
        if replica and hooks:
            with self._checking(recent):
                outputs = leaves(returned)
                actual = forward_results(replica.graph, inputs, outputs)
                self.inspector.inspect(Run(replica, moment), actual)
                if any(getattr(output, "grad_fn", None) for output in outputs):
                    self._watch_backward(hooks, inputs, outputs, replica, recent)
        self._resume()
        self._stop_if_due()
        return returned

    def _watch_backward(
        self,
        hooks: GradientHooks,
        args: Any,
        outputs: list[Any],
        replica: Replica,
        recent: RecentCall,
    ) -> None:
        if autograd_graph.is_backward_compiled():
            raise Unwatchable("run under compiled autograd, in their backward pass")
        moment = replace(recent.moment, in_backward=True)

        def start() -> None:
            if self in _watchers:
                recent.ran_backward, self.in_backward = True, (run := Run(replica, moment))
                self._begin(Activity.BACKWARD, moment, lambda: run.cases)

        def finish(flow: Flow) -> None:
            if self in _watchers:
                self.in_backward = None
                with self._checking(recent):
                    if not flow.is_whole:
                        raise Unwatchable(
                            "return a view that is then changed, in their backward pass"
                        )
                    accelerators.synchronize(replica.graph.settings.device)
                    actual: Any = {("gradient", i): value for i, value in flow.inputs.items()}
                    self.inspector.inspect(Run(replica, moment, flow.seeds), actual)
                self._resume()
                self._stop_if_due(any_thread=True)  # a GPU has its own thread for backward

        hooks.attach(args, outputs, start, finish)

    def _cases_from(self, graph: WatchedGraph | Exception, arguments: Any) -> tuple[Case, ...]:
        if isinstance(graph, Exception):
            return ()
        return (graph.case([*arguments, *graph.held], global_state.read_state()),)

    def _end_if_device_failed(self, error: Exception) -> None:
        """The inputs are lost with the device, so only another run of the program can get them."""
        if self.orders.on_device_fault and device_faults.named_in(str(error)):
            self._beat(self._last_begun)
            self.orders.on_device_fault(error)

    def _raised(self, error: Exception, recent: RecentCall, cases: Callable[[], Any]) -> None:
        if not (isinstance(error, torch.OutOfMemoryError) or device_faults.named_in(str(error))):
            with self._checking(recent):
                self.inspector.saw_error(error, recent.moment, cases)

    @contextlib.contextmanager
    def _checking(self, recent: RecentCall) -> Iterator[None]:
        """A check that fails is reported at the end, and never disturbs the program."""
        self._beat(Beat(Activity.CHECK))
        self._thread.is_ours = True
        try:
            with self._lock:
                yield
        except Exception as error:
            if device_faults.named_in(str(error)):  # the program would have met it later
                self._end_if_device_failed(error)
                raise
            recent.is_covered = False
            first_line = str(error).strip().partition("\n")[0][:200]
            why = f"could not be checked, because of {type(error).__name__}: {first_line}"
            self.tally.count_unchecked(
                f"graphs that {error if type(error) is Unwatchable else why}"
            )
        finally:
            self._thread.is_ours = False

    # Progress and stopping.

    def _begin(self, activity: Activity, moment: Moment, cases: Callable[[], Any]) -> Beat:
        self._events += 1
        if self._events == self.orders.before_event:
            check = self.orders.what_ended_it
            what = "failed on the device" if check == DEVICE_FAULT else "crashed or hung"
            self.stopped_at = Sighting(moment, what, check, cases())
            raise Stop
        self._last_begun = Beat(activity, self._events, moment.call)
        self._beat(self._last_begun)
        return self._last_begun

    def _beat(self, beat: Beat) -> None:
        self.orders.heartbeat.write(beat)

    def _resume(self) -> None:
        calls = self._thread.calls
        self._beat(calls[-1].beat if calls else Beat(Activity.SCRIPT, call=self.tally.calls))

    def _stop_if_due(self, any_thread: bool = False) -> None:
        orders, nans = self.orders, self.inspector.nans
        if self.stopped_at:
            raise Stop
        if not orders.stops or not (any_thread or threading.get_ident() == self._owner):
            return
        # After an exception, the program itself decides whether to go on.
        faults = (each.failure for each in self.inspector.faults if each.failure)
        if any(failure.kind == "mismatch" and orders.check.wants(failure) for failure in faults):
            raise Stop
        if nans.source and (orders.check == Check() or "nan" in orders.check.kinds):
            patience = orders.calls_after_nan if orders.check == Check() else 0
            if nans.has_spoiled_weights or self.tally.calls >= nans.source.moment.call + patience:
                raise Stop

    def _report_progress(self) -> None:
        if time.monotonic() - self._reported < self._silence or self.tally.calls == 1:
            return
        self._silence, self._reported = min(2 * self._silence, _LONGEST_SILENCE), time.monotonic()
        wrong = [each for each in self.inspector.sightings if not each.is_doubtful]
        news = f"{wrong[0]}." if wrong else "Nothing is wrong so far."
        self._say(f"Watched {counted(self.tally.calls - 1, 'compiled call')}. {news}")


def _wrap(module: fx.GraphModule, examples: list[Any], compile_graph: Callable[[], Any]) -> Any:
    return _watchers[-1].compile(module, examples, compile_graph)


def _run(graph: WatchedGraph | Exception, function: Callable[..., Any], *args: Any) -> Any:
    """Dynamo keeps this after the block has ended, and a later block can use it again."""
    return _watchers[-1].run(graph, function, args) if _watchers else function(*args)


def _device_of(values: list[Any]) -> str:
    devices = (value.device for value in values if isinstance(value, torch.Tensor))
    return next((str(device) for device in devices if device.type != "cpu"), "cpu")
