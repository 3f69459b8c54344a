"""Jobs that run the user's own code: to capture its graphs, to trace it, and to try it whole."""

import contextlib
import faulthandler
import os
import sys
import traceback
import types
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from graphmin_widget.case import ambient, config, custom_ops, pickling
from graphmin_widget.case.from_fx import users_line
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.observation import run_backward
from graphmin_widget.checks.program import ALWAYS_COMPILE
from graphmin_widget.checks.report import Emit
from graphmin_widget.sources import compiled
from graphmin_widget.sources.call import Call
from graphmin_widget.sources.dynamo_graph import DynamoGraph
from graphmin_widget.sources.protection import Undo, private_copy
from graphmin_widget.sources.tracer import Tracer

# Importing and tracing a model take time that a limit meant for one candidate does not allow for.
TIME_TO_TRACE = 60
_MOST_CALLS_PER_GRAPH = 64
_CAPTURING = ALWAYS_COMPILE | {
    "torch._inductor.config.freezing": False,  # it would fold the weights into the graph
    "torch._dynamo.config.recompile_limit": 10_000,
    "torch._dynamo.config.accumulated_recompile_limit": 10_000,
}


@dataclass(frozen=True)
class PackedCall:
    """A call as it was at one moment, ready for another process."""

    content: bytes
    tensors: list[Any]
    operators: list[custom_ops.CustomOp]

    @staticmethod
    def of(call: Call, folder: Path | None) -> "PackedCall":
        # Once unpickled, this function shares its globals with all the others from `__main__`.
        from_main = types.FunctionType((lambda: None).__code__, vars(sys.modules["__main__"]))
        content, tensors = pickling.dumps_with_tensors((call, from_main), folder)
        return PackedCall(content, tensors, custom_ops.all_defined())

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[Call]:
        call, from_main = pickling.loads_with_tensors(self.content, self.tensors)
        for op in self.operators:
            replace(op, module=None).define()  # the model has imported what it needs
        # Dynamo looks up the globals of a function that it inlines in the module that they name.
        main = vars(sys.modules["__main__"])
        lent = {name: value for name, value in from_main.__globals__.items() if name not in main}
        main.update(lent)
        try:
            yield call
        finally:
            for name in lent:
                main.pop(name, None)


def capture(source: Call | PackedCall, folder: Path | None, timeout: float, emit: Emit) -> None:
    """Emits ("case", (how often its graph ran before, Case)) just before each graph runs.

    The case has only the state that the graph ran in. The caller has the other settings.
    """
    with _opened(source) as (call, watch):

        def backend(module: torch.fx.GraphModule, _: Any) -> Any:
            graph, runs = DynamoGraph(module, folder), iter(range(_MOST_CALLS_PER_GRAPH))

            def run(*arguments: Any) -> Any:
                for argument in arguments:
                    watch(argument)
                if (count := next(runs, None)) is not None:
                    settings = Settings(dynamic=call.settings.dynamic, state=ambient.read_state())
                    emit("case", (count, graph.case(arguments, settings)))
                with _watchdog(timeout, isinstance(source, PackedCall)):
                    return module(*arguments)

            return run

        dynamic, fullgraph = call.settings.dynamic, call.settings.fullgraph
        with config.patched(_CAPTURING), _blaming_a_line(emit):
            model = torch.compile(call.model, backend=backend, dynamic=dynamic, fullgraph=fullgraph)
            model(*call.args, **call.kwargs)


def trace(source: Call | PackedCall, folder: Path | None, emit: Emit) -> None:
    with _opened(source) as (call, watch), _blaming_a_line(emit), Tracer(folder, emit, watch):
        call.model(*call.args, **call.kwargs)


def run_whole(source: PackedCall, emit: Emit) -> None:
    """For what no single graph shows. Emits "differs" if tracing alone changes the result."""
    compare_whole(source, emit, backend="eager", options=None, mode=None)
    _outputs(source)


def compare_whole(source: Call | PackedCall, emit: Emit, **overrides: Any) -> None:
    """Emits "differs" if the compiled model's result is far from eager mode's."""
    expected, again = _outputs(source, disable=True), _outputs(source, disable=True)
    actual = _outputs(source, **overrides)
    # A model with state or randomness of its own does not even agree with itself.
    if not _difference(again, expected):
        emit("differs", _difference(actual, expected))


def _outputs(source: Call | PackedCall, **overrides: Any) -> list[torch.Tensor]:
    with _opened(source) as (call, _), config.patched(ALWAYS_COMPILE):
        model = torch.compile(call.model, **call.settings.compile_keywords | overrides)
        ambient.seed(SEED, call.settings.device)
        returned = tree_leaves(model(*call.args, **call.kwargs))
        if call.settings.backward:
            run_backward(returned)
    return [value for value in returned if isinstance(value, torch.Tensor)]


def _difference(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> str:
    try:
        torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.05, equal_nan=True)
    except AssertionError as difference:
        return str(difference)
    return ""


@contextlib.contextmanager
def _opened(source: Call | PackedCall) -> Iterator[tuple[Call, Any]]:
    """The call, in its own state, and a function to be told of each tensor that it may change."""
    with Undo() as undo, contextlib.ExitStack() as stack:
        if isinstance(source, PackedCall):
            call, watch = stack.enter_context(source.unpacked()), lambda _: None
        else:
            model, args, kwargs = private_copy((source.model, source.args, source.kwargs))
            call, watch = replace(source, model=model, args=args, kwargs=kwargs), undo.watch
        with ambient.applied(call.settings), compiled.remembering(call.seen_shapes):
            yield call, watch


@contextlib.contextmanager
def _blaming_a_line(emit: Emit) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        own_frames = "".join(traceback.format_tb(error.__traceback__)[2:])
        emit("line", users_line(str(error)) or users_line(own_frames))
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
