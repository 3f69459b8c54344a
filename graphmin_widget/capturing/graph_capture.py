"""Jobs that run the user's own code to get its graphs: with Dynamo, or by tracing eager mode."""

import contextlib
import faulthandler
import os
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from graphmin_widget._torch import compiled, config
from graphmin_widget.capturing import fidelity
from graphmin_widget.capturing.call import Call, overridden
from graphmin_widget.capturing.dynamo_graph import DynamoGraph
from graphmin_widget.capturing.packed_call import PackedCall, opened
from graphmin_widget.capturing.tracer import Tracer
from graphmin_widget.case.case import Case
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.report import Emit
from graphmin_widget.runtime import accelerators, global_state

# Extra seconds for importing and tracing a model, since `timeout` is meant for one candidate.
TIME_TO_TRACE = 60
_MOST_CALLS_PER_GRAPH = 64
_CAPTURING = config.ALWAYS_COMPILE | {
    "torch._inductor.config.freezing": False,  # it would fold the weights into the graph
    "torch._dynamo.config.recompile_limit": 10_000,
    "torch._dynamo.config.accumulated_recompile_limit": 10_000,
}


@dataclass(frozen=True)
class GraphRan:
    """A graph is about to run. The case holds its arguments and the state that it runs in."""

    earlier_runs: int
    case: Case


@dataclass(frozen=True)
class Disagrees:
    """Our function for the last graph does not compute what Dynamo's graph does."""

    how: str


@dataclass(frozen=True)
class RaisedAt:
    """The user's line at which their code raised."""

    line: str


def capture(source: Call | PackedCall, folder: Path | None, timeout: float, emit: Emit) -> None:
    """Runs the call under Dynamo with no backend, and emits each graph as it runs."""
    with (
        opened(source, folder) as (call, watch),
        config.patched(_CAPTURING),
        reporting_users_line(emit),
    ):

        def capturing(own: dict[str, Any]) -> dict[str, Any]:
            """The keywords that capture the graphs of code which was compiled with `own`."""
            settings = Settings(dynamic=call.settings.dynamic, fullgraph=call.settings.fullgraph)
            if call.in_parts:
                blank = replace(call.settings, backend="inductor", options={}, mode=None)
                settings = overridden(blank, own)

            def backend(module: torch.fx.GraphModule, _: Any) -> Callable[..., Any]:
                graph, runs = DynamoGraph(module, folder), iter(range(_MOST_CALLS_PER_GRAPH))

                def run(*arguments: Any) -> Any:
                    for argument in arguments:
                        watch(argument)
                    if (count := next(runs, None)) is not None:
                        now = replace(settings, state=global_state.read_state())
                        case = graph.case(arguments, now, folder)
                        emit(GraphRan(count, case))
                    rng = global_state.rng_states()
                    with _watchdog(timeout, isinstance(source, PackedCall)):
                        returned = (module if count else fidelity.interpreted(module))(*arguments)
                        accelerators.synchronize(call.settings.device)
                    if count == 0 and (how := fidelity.difference(case, arguments, returned, rng)):
                        emit(Disagrees(how))
                    return returned

                return run

            flags = {"dynamic": settings.dynamic, "fullgraph": settings.fullgraph}
            return {"backend": backend, **flags}

        model = call.model if call.in_parts else compiled.compile_apart(call.model, **capturing({}))
        with compiled.redirected(capturing) if call.in_parts else contextlib.nullcontext():
            for args, kwargs in call.sequence:
                model(*args, **kwargs)


def trace(source: Call | PackedCall, folder: Path | None, emit: Emit) -> None:
    with (
        opened(source, folder) as (call, watch),
        compiled.redirected(lambda _: None),
        reporting_users_line(emit),
        Tracer(folder, emit, watch, call.settings.device),
    ):
        call.model(*call.args, **call.kwargs)


@contextlib.contextmanager
def reporting_users_line(emit: Emit) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        own_frames = "".join(traceback.format_tb(error.__traceback__)[2:])
        emit(RaisedAt(users_line(str(error)) or users_line(own_frames)))
        raise


@contextlib.contextmanager
def _watchdog(timeout: float, enabled: bool) -> Iterator[None]:
    """Ends the worker when one graph hangs, without waiting out the time allowed for tracing."""
    if not enabled:
        yield
        return
    with Path(os.devnull).open("w") as nowhere:
        faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
