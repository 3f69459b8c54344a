"""Reads torch's own stack frames to learn what it was working on when it raised an exception."""

import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from torch import fx

from graphmin_widget._torch.operators import HigherOrderOperator, OperatorBase, OpOverloadPacket

# The exceptions that only wrap the real error.
WRAPPER_EXCEPTIONS = ("BackendCompilerFailed", "InductorError", "InternalTorchDynamoError")


def wrapped_exception(error: BaseException) -> Any:
    """The error that a backend raised, if `error` is Dynamo's or Inductor's wrapper around it."""
    return getattr(error, "inner_exception", None)


def passes_through_backward(trace: TracebackType | None) -> bool:
    return "_engine_run_backward" in _function_names(trace)


def passes_through_compiled_code(trace: TracebackType | None) -> bool:
    """True for an error in a compiled call, or in the backward pass that AOTAutograd made."""
    modules = (_module_of(frame) for frame, _ in traceback.walk_tb(trace))
    in_aot = any(module.startswith("torch._functorch._aot_autograd") for module in modules)
    return "compile_wrapper" in _function_names(trace) or (
        in_aot and passes_through_backward(trace)
    )


def passes_through_export(trace: TracebackType | None) -> bool:
    exporters = ("torch.export", "torch._export", "torch.onnx", "torch._inductor", "onnxruntime")
    return any(_module_of(frame).startswith(exporters) for frame, _ in traceback.walk_tb(trace))


def is_inductor_output(frame: FrameType) -> bool:
    """True if the frame runs Python code that Inductor generated."""
    return _module_of(frame).startswith("torch._inductor.runtime.compile_tasks.")


def nodes_being_run(frames: list[FrameType]) -> Iterator[fx.Node]:
    """The nodes that Dynamo, Inductor or an `fx.Interpreter` was running, innermost first."""
    for frame in reversed(frames):
        if frame.f_code.co_name == "run_node":
            yield from _locals_of(frame, fx.Node)


def nodes_involved(frames: list[FrameType]) -> Iterator[fx.Node]:
    """Like `nodes_being_run`, plus the nodes that Inductor was transforming or scheduling."""
    for frame in reversed(frames):
        in_inductor = _module_of(frame).startswith("torch._inductor")
        if in_inductor or frame.f_code.co_name == "run_node" or frame is frames[-1]:
            yield from _locals_of(frame, fx.Node)
        if in_inductor:
            for held in _locals_of(frame, object):
                if type(held).__name__.endswith("SchedulerNode"):
                    for part in held.get_nodes():
                        yield from getattr(part.node, "origins", ())


def operators_being_called(frames: list[FrameType]) -> Iterator[Any]:
    """The operators from `torch.ops`, outermost first, without higher-order ones like `cond`."""
    for frame in frames:
        if frame.f_code.co_name == "__call__":
            for op in _locals_of(frame, OperatorBase | OpOverloadPacket):
                if not isinstance(op, HigherOrderOperator):
                    yield op


def kernels_being_built(frames: list[FrameType]) -> list[str]:
    """Strings that include the name of the kernel whose build Inductor was waiting for."""
    waiting = (frame for frame in frames if frame.f_code.co_name == "_wait_futures")
    return [name for frame in waiting for name in _locals_of(frame, str)]


def _function_names(trace: TracebackType | None) -> set[str]:
    return {frame.f_code.co_name for frame, _ in traceback.walk_tb(trace)}


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _locals_of(frame: FrameType, kind: Any) -> list[Any]:
    return [value for value in frame.f_locals.values() if issubclass(type(value), kind)]
