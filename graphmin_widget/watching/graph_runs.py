"""Runs one of Dynamo's graphs for the program, and hands each pass to the `Inspector`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import fx

from graphmin_widget._torch import autograd_graph, compiled, graph_hooks
from graphmin_widget.capturing.call import overridden
from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Settings
from graphmin_widget.case.structure import leaves
from graphmin_widget.history.watched import Moment
from graphmin_widget.runtime import accelerators, global_state
from graphmin_widget.system.heartbeat import Activity
from graphmin_widget.watching import own_functions
from graphmin_widget.watching.gradient_hooks import Flow, GradientHooks
from graphmin_widget.watching.options import Unwatchable
from graphmin_widget.watching.replica import Backward, Replica
from graphmin_widget.watching.run import Run
from graphmin_widget.watching.tape import Tape
from graphmin_widget.watching.watched_graph import WatchedGraph, has_memory, require_copyable

if TYPE_CHECKING:
    from graphmin_widget.watching.watcher import OpenCall, Watcher


@dataclass(frozen=True, eq=False)
class CompiledGraph:
    """Dynamo keeps this after a block has ended, and a later block can use it again."""

    number: int
    graph: WatchedGraph | Exception  # why it cannot be watched
    function: Callable[..., Any]


def compile_graph(
    watcher: "Watcher",
    call: "OpenCall",
    number: int,
    module: fx.GraphModule,
    examples: list[Any],
    backend: Callable[[], Any],
) -> CompiledGraph:
    recent, state = call.recent, global_state.read_state()
    recent.config = call.entry.config()
    settings = overridden(Settings(config=recent.config), compiled.settings_of(call.entry.context))
    if settings.backend == "inductor" and not watcher.record.coverage.uses_inductor:
        watcher.record.coverage.uses_inductor = True
        watcher.record.save_now_and_then(0)
    graph: WatchedGraph | Exception
    try:
        with watcher.own_work():
            recent.remember()
            device = accelerators.device_of(leaves(examples))
            graph = WatchedGraph(module, examples, replace(settings, device=device))
            inputs = graph.inputs_in(list(map(graph_hooks.concrete, examples)))
    except Exception as error:
        graph = error.with_traceback(None)
    if watcher.crash_notes and isinstance(graph, WatchedGraph):
        with contextlib.suppress(Exception), watcher.own_work():  # a crash then says what it lacks
            watcher.crash_notes.compiling(number, recent.moment, graph, inputs, state)

    def cases(folder: Path | None) -> tuple[Case, ...]:
        if isinstance(graph, Exception):
            return ()
        return _unfinished(Replica(graph, inputs, state), recent.moment).cases(folder)

    watcher.pulse(Activity.COMPILE, recent.moment, number)
    try:
        return CompiledGraph(number, graph, backend())
    except Exception as error:
        if graph_hooks.is_backend_error(error):
            watcher.raised(error, recent.moment, cases)
        raise
    finally:
        watcher.resume()


def run_graph(
    watcher: "Watcher", call: "OpenCall", compiled_graph: CompiledGraph, args: Any
) -> Any:
    graph, number = compiled_graph.graph, compiled_graph.number
    moment, replica, hooks = call.recent.moment, None, None
    watcher.count_graph(compiled_graph)
    call.graphs_run += 1
    is_checkpointed = autograd_graph.has_saved_tensor_hooks()
    with watcher.checking(moment, call=call):
        if isinstance(graph, Exception):
            raise graph.with_traceback(None)
        require_copyable(inputs := graph.inputs_in(args))
        if graph.needs_tape is None and not all(map(has_memory, inputs)):
            raise Unwatchable("take a weight whose memory has been freed")
        state = global_state.with_current_modes(call.recent.state)
        replica, hooks = Replica(graph, inputs, state, is_checkpointed), GradientHooks(inputs)
        if watcher.crash_notes:
            watcher.crash_notes.running(number, inputs, replica.copies)
    may_wait = not replica or replica.graph.communicates
    watcher.pulse(Activity.COMMUNICATING if may_wait else Activity.FORWARD, moment, number)
    try:
        with contextlib.ExitStack() as stack:
            if replica and replica.graph.needs_tape is not False:
                stack.enter_context(replica.tape)
            if replica and replica.graph.has_own_functions:
                stack.enter_context(own_functions.keeping(replica.own_results))
            returned = compiled_graph.function(*args)
        accelerators.synchronize(replica.graph.settings.device if replica else "cpu")
    except Exception as error:
        if replica and not graph_hooks.is_control_flow(error):
            watcher.raised(error, moment, lambda folder: _unfinished(replica, moment).cases(folder))
        watcher.resume()
        raise
    if replica and hooks:
        outputs, coverage = leaves(returned), watcher.record.coverage
        with watcher.checking(moment, call=call):
            watcher.inspector.forward(Run(replica, moment), inputs, outputs)
            coverage.forward_runs += not replica.graph.is_backward
            coverage.backward_runs += replica.graph.is_backward
        replica.finish_forward()
        # Compiled autograd makes a graph of the backward pass, which is watched like any other.
        has_backward = any(getattr(output, "grad_fn", None) for output in outputs)
        if has_backward and not autograd_graph.is_backward_compiled():
            coverage.tracked_gradients = True
            with watcher.checking(moment):
                run = Run(replica, replace(moment, in_backward=True))
                start = partial(_start_backward, watcher, call.recent, run, number)
                finish = partial(_finish_backward, watcher, run)
                tapes = bool(replica.graph.needs_backward_tape)
                hooks.attach(inputs, outputs, start, finish, tapes)
    watcher.resume()
    watcher.stop_if_due()
    return returned


def _start_backward(watcher: "Watcher", recent: Any, run: Run, number: int) -> None:
    if watcher.is_watching:
        recent.ran_backward, watcher.in_backward = True, run
        watcher.pulse(Activity.BACKWARD, run.moment, number)


def _finish_backward(watcher: "Watcher", run: Run, flow: Flow) -> None:
    if not watcher.is_watching:
        return
    accelerators.synchronize(run.replica.graph.settings.device)
    watcher.in_backward = None
    with watcher.checking(run.moment):
        if not flow.is_whole:
            raise Unwatchable("get a gradient through a changed view or from a second derivative")
        autocast = global_state.autocast_in(global_state.with_current_modes({}))
        backward = Backward(flow.seeds, flow.tape, autocast)
        watcher.inspector.backward(replace(run, backward=backward), flow.inputs)
        watcher.record.coverage.backward_runs += 1
    watcher.resume()
    watcher.stop_if_due(any_thread=True)  # a GPU has its own thread for backward


def _unfinished(replica: Replica, moment: Moment) -> Run:
    replica.tape = Tape(invents=True)
    return Run(replica, moment)
