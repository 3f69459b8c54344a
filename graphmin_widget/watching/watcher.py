"""Hooks into a process's compiled calls and exports, and appends what happens to its record."""

import contextlib
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import fx

from graphmin_widget._torch import autograd_graph, compiled, dispatch, dynamo_events, graph_hooks
from graphmin_widget._torch.pytree import tree_leaves
from graphmin_widget.capturing import source_capture
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.checks import device_faults
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.kinds import exception
from graphmin_widget.history.watched import ABOUT_SPEED, Moment
from graphmin_widget.record.events import Called, Ended, Rebuilt, Sealed
from graphmin_widget.record.process import ProcessWriter
from graphmin_widget.runtime import global_state
from graphmin_widget.system.heartbeat import Activity, Beat
from graphmin_widget.system.import_hooks import when_imported
from graphmin_widget.watching import graph_runs
from graphmin_widget.watching.crash_notes import CrashNotes
from graphmin_widget.watching.exports import Exports
from graphmin_widget.watching.findings import Findings, MakeCases
from graphmin_widget.watching.graph_runs import CompiledGraph
from graphmin_widget.watching.inspector import Inspector
from graphmin_widget.watching.nan_trail import Taint, taint_of
from graphmin_widget.watching.options import Stop, Unwatchable, WatchOptions
from graphmin_widget.watching.recent_calls import RecentCall, RecentCalls
from graphmin_widget.watching.run import Run

_MARK = "_graphmin_saw"  # on an exception; holding it would keep its frames' tensors alive
_MOST_SAVED_CALLS = 3  # each holds a copy of its model

_watchers: list["Watcher"] = []  # the innermost block is the last, and does the checking
_graph_numbers = itertools.count(1)


@dataclass
class OpenCall:
    entry: compiled.Entry
    recent: RecentCall  # of the outermost call
    graphs_run: int = 0
    is_checked: bool = True
    has_fallen_back: bool = False


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.calls: list[OpenCall] = []
        # A search with workers=0 compiles in a thread of its own.
        self.is_ours = threading.current_thread().name.startswith("graphmin")


class Watcher:
    """It watches this process. A subclass can change how the program ends."""

    def __init__(self, options: WatchOptions, record: ProcessWriter) -> None:
        self.options = options
        self.crash_notes: CrashNotes | None = None  # only another process could use them
        self._thread, self._owner = _ThisThread(), threading.get_ident()
        self._recompiled: weakref.WeakSet[Any] = weakref.WeakSet()
        self._hooks = contextlib.ExitStack()
        self.use(record)

    def use(self, record: ProcessWriter) -> None:
        """Starts afresh, with nothing seen."""
        self.record, self._findings, self._lock = record, Findings(record), threading.RLock()
        self.inspector = Inspector(self.options.check, record.coverage, self._findings)
        self._recent = RecentCalls(self._retire)
        self.in_backward: Run | None = None
        self.is_stopped = False  # set it from any thread
        self._graphs: set[int] = set()
        self._saved_calls = 0

    @property
    def is_watching(self) -> bool:
        return self in _watchers

    @property
    def is_own_work(self) -> bool:
        return self._thread.is_ours or _watchers[-1:] != [self]

    def open(self) -> None:
        self._hooks.enter_context(Exports(self).watching())
        self._hooks.callback(when_imported("torch._dynamo", self._hook_dynamo))
        _watchers.append(self)
        self._hooks.callback(_watchers.remove, self)

    def close(self, error: BaseException | None) -> None:
        """`error` is what ended the program."""
        with self._hooks, self._lock:
            if not self._graphs and "torch._dynamo" in sys.modules:
                self._try_a_canary()
            with self.own_work():
                self.inspector.report_nans(is_over=True)
                for recent in self._recent.all:
                    self._retire(recent)
                    with contextlib.suppress(Exception):
                        self._keep(recent, "last")
        failure = exception.describe(error, "run") if isinstance(error, Exception) else None
        self.record.append(Ended(failure, self.is_stopped))

    def came_from_compiled_code(self, error: BaseException | None) -> bool:
        return getattr(error, _MARK, False)

    def stop(self) -> None:
        self.is_stopped = True
        raise Stop(1)

    def before_call(self) -> None:
        """An outermost call or an export is about to begin."""

    def _hook_dynamo(self) -> None:
        try:
            self._hooks.enter_context(compiled.watching(self._enter))
            self._hooks.enter_context(dynamo_events.noticed(self._on_event))
            self._hooks.enter_context(autograd_graph.seeing_errors(self._backward_raised))
            self._hooks.enter_context(graph_hooks.wrapping(self._wrap))
        except (AttributeError, ImportError) as error:
            self._is_unsupported(str(error))

    def _try_a_canary(self) -> None:
        """No graph was seen. That is true of the program only if one of our own would be."""
        probe = Watcher(WatchOptions(), ProcessWriter(Path()))
        probe.open()
        with probe._hooks, contextlib.suppress(Exception), dynamo_events.uncounted():
            if graph_hooks.compiles_at_all():
                probe.record.coverage.unsupported = "a compiled call went unseen"
                canary = compiled.compile_apart(lambda x: x + 1, backend="eager")
                canary(torch.ones(1, device="cpu"))
        if not probe.record.coverage.forward_runs and probe.record.coverage.unsupported:
            self._is_unsupported(probe.record.coverage.unsupported)

    def _is_unsupported(self, why: str) -> None:
        self.record.coverage.unsupported = f"torch {torch.__version__} is not supported: {why}"

    # Calls.

    def _enter(self, entry: compiled.Entry) -> Callable[[Any], None] | None:
        calls = self._thread.calls
        if self.is_own_work or graph_hooks.is_torchs_own_call():
            return None
        if calls:
            recent = calls[0].recent
        else:
            self.before_call()
            self.stop_if_due()
            with self._lock, self.own_work():
                recent = self._recent.add(entry, self._next_moment(""), global_state.read_state())
            if recent.moment.call == self.options.before_call:
                self._keep(recent, "raised")
                self.stop()
        if entry.context not in self._recompiled and not self.options.before_call:
            self._recompiled.add(entry.context)
            if graph_hooks.discard_unwrapped(entry.function, entry.context.callback):
                self.record.coverage.has_recompiled = True
        calls.append(OpenCall(entry, recent))
        self.resume()
        return self._leave

    def _leave(self, result: Any) -> None:
        calls, nans, coverage = self._thread.calls, self.inspector.nans, self.record.coverage
        call, error = calls.pop(), sys.exception()
        if calls:
            calls[-1].graphs_run += call.graphs_run
            calls[-1].is_checked &= call.is_checked
        elif result is compiled.RAISED:
            if isinstance(error, Exception) and not graph_hooks.is_control_flow(error):
                self._call_raised(error, call)
        else:
            coverage.unchecked_calls += not call.is_checked
            coverage.uncompiled_calls += not call.graphs_run
            if not call.graphs_run and call.recent.fallback and not call.has_fallen_back:
                self._findings.repeat(call.recent.fallback)
            if not nans.source and (nans.is_pending or not call.graphs_run):
                with self.checking(call.recent.moment):
                    is_known = result is not compiled.UNKNOWN
                    taint = taint_of(tree_leaves(result)) if is_known else Taint.NAN
                    nans.call_returned(call.recent.moment, taint)
                    self.inspector.report_nans()
        self.resume()
        self.record.save_now_and_then()
        if result is not compiled.RAISED:
            self.stop_if_due()

    def _next_moment(self, function: str) -> Moment:
        test = os.environ.get("PYTEST_CURRENT_TEST", "") if self.crash_notes else ""
        number, process = self.record.coverage.count_call(), self.record.started.label
        return Moment(number, function, process=process, test=test.rpartition(" (")[0])

    def _on_event(self, event: dynamo_events.DynamoEvent) -> None:
        if self._thread.calls and not (self.is_own_work or graph_hooks.is_torchs_own_call()):
            call = self._thread.calls[0]
            with contextlib.suppress(Exception), self._lock, self.own_work():
                key = self._findings.add_event(event, call.recent.moment)
                if event.kind == "fallback":
                    call.recent.fallback, call.has_fallen_back = key, True
                call.recent.remember()
                call.recent.found_in.append(call.recent.moment.call)

    def _call_raised(self, error: Exception, call: OpenCall) -> None:
        """The program may expect an error of its own, so that is only doubtful."""
        call.recent.config = call.entry.config()
        known = len(self._findings.seen)
        is_doubtful = not graph_hooks.is_compilers_error(error)
        self.raised(error, call.recent.moment, lambda _: (), is_doubtful=is_doubtful)
        is_new = len(self._findings.seen) > known or self._was_found_in(call.recent)
        if is_new and self._saved_calls < _MOST_SAVED_CALLS:
            self._saved_calls += 1
            with self.checking(call.recent.moment):
                self._keep(call.recent, "raised")

    def _backward_raised(self, error: Exception) -> None:
        if (run := self.in_backward) and not self.is_own_work:
            self.in_backward = None
            self.raised(error, run.moment, run.cases)
            self.resume()

    def raised(
        self, error: Exception, moment: Moment, cases: MakeCases, is_doubtful: bool = False
    ) -> None:
        is_known = any(map(self.came_from_compiled_code, exception.chain_of(error)))
        vars(error)[_MARK] = True
        if device_faults.named_in(str(error)):
            self.on_device_fault(error)
        elif not (is_known or isinstance(error, torch.OutOfMemoryError)):
            with self.checking(moment):
                self._findings.add_error(error, moment, cases, is_doubtful)

    def on_device_fault(self, error: Exception) -> None:
        """The inputs are lost with the device."""

    def _was_found_in(self, recent: RecentCall) -> bool:
        findings = (seen.finding for seen in self._findings.seen.values())
        return recent.moment.call in (f.moment.call for f in findings if f.kind not in ABOUT_SPEED)

    def _keep(self, recent: RecentCall, why: Any) -> None:
        call = recent.call(compiled.seen_shapes())
        user = UserCall(call, may_run_here=False)
        if why == "raised" or self.options.keeps_calls:
            self.record.save()
            user = UserCall.saved(call, self.record.tensors)
        self.record.append(Called(recent.moment, why, Sealed.of(user)))

    def _retire(self, recent: RecentCall) -> None:
        """The program's objects will be gone, so a function with a finding is written as source."""
        moments = (seen.finding.moment for seen in self._findings.seen.values())
        calls = {
            m.call
            for m in moments
            if m.call in recent.found_in or m.function == recent.moment.function
        }
        if calls and recent.earlier:
            with contextlib.suppress(Exception):  # the verdict says that it has no source
                source = source_capture.from_call(recent.call())
                self.record.append(Rebuilt(tuple(sorted(calls)), Sealed.of(source)))

    # Exports.

    def count_export(self, label: str) -> Moment:
        self.before_call()
        with self._lock:
            self.record.coverage.exports += 1
            return self._next_moment(label)

    @contextlib.contextmanager
    def exporting(self, moment: Moment) -> Iterator[None]:
        """Export uses Dynamo for its own ends, and those graphs are not the user's."""
        if moment.call == self.options.before_call:
            self.stop()
        self.pulse(Activity.EXPORT, moment)
        self._thread.is_ours = True
        try:
            yield
        except Exception as error:
            self._thread.is_ours = False
            self.raised(error, moment, lambda _: ())
            raise
        finally:
            self._thread.is_ours = False
            self.resume()

    # Graphs.

    def _wrap(self, module: fx.GraphModule, examples: list[Any], backend: Callable[[], Any]) -> Any:
        calls = self._thread.calls
        if self.is_own_work or graph_hooks.is_torchs_own_call():
            return backend()
        if not calls:
            self._is_unsupported("a graph was compiled outside any call that we saw")
            return backend()
        number = next(_graph_numbers)
        graph = graph_runs.compile_graph(self, calls[-1], number, module, examples, backend)
        return partial(_run, graph)

    def run(self, graph: CompiledGraph, args: Any) -> Any:
        if self._thread.is_ours or not self._thread.calls or self.options.before_call:
            return graph.function(*args)
        return graph_runs.run_graph(self, self._thread.calls[-1], graph, args)

    def count_graph(self, graph: CompiledGraph) -> None:
        self._graphs.add(graph.number)
        if self.record.coverage.device == "cpu" and not isinstance(graph.graph, Exception):
            self.record.coverage.device = graph.graph.settings.device
        self.record.coverage.graphs = len(self._graphs)

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        before, self._thread.is_ours = self._thread.is_ours, True
        try:
            with dispatch.without_modes(), autograd_graph.without_saved_tensor_hooks():
                yield
        finally:
            self._thread.is_ours = before

    @contextlib.contextmanager
    def checking(
        self, moment: Moment, what: str = "graphs", call: OpenCall | None = None
    ) -> Iterator[None]:
        """A check that fails is counted as not made, and never disturbs the program."""
        self.pulse(Activity.CHECK, moment)
        try:
            with self._lock, self.own_work():
                yield
        except Exception as error:
            if device_faults.named_in(str(error)):  # the program would have met it later
                self.on_device_fault(error)
                raise
            first_line = str(error).strip().partition("\n")[0][:200]
            why = f"could not be checked, because of {type(error).__name__}: {first_line}"
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in why:
                why = "left too little memory to run them in eager mode too"
            why = f"{what} that {error if type(error) is Unwatchable else why}"
            coverage = self.record.coverage
            coverage.count_unchecked(why)
            if call:
                call.is_checked = False
            if coverage.unchecked.get(why) == 1 and self.record.is_saved:
                self.record.save()

    # Progress and stopping.

    def pulse(self, activity: Activity, moment: Moment, graph: int = 0) -> None:
        self.record.pulse(Beat(activity, moment.call, moment.nth, graph))

    def resume(self) -> None:
        if calls := self._thread.calls:
            self.pulse(Activity.CALL, calls[-1].recent.moment)
        else:
            self.record.pulse(Beat())

    def stop_if_due(self, any_thread: bool = False) -> None:
        options, nans = self.options, self.inspector.nans
        is_due = self.is_stopped or (options.stops and self.inspector.has_sure_fault)
        check = options.check
        if options.stops and nans.source and (check == Check() or "nan" in check.kinds):
            patience = options.calls_after_nan if check == Check() else 0
            is_late = self.record.coverage.calls >= nans.source.moment.call + patience
            is_due |= nans.has_spoiled_weights or is_late
        if is_due and (any_thread or self.crash_notes or threading.get_ident() == self._owner):
            self.stop()


def _run(graph: CompiledGraph, *args: Any) -> Any:
    return _watchers[-1].run(graph, args) if _watchers else graph.function(*args)
