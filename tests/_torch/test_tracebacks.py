import traceback

import pytest
import torch
from torch._inductor import async_compile, codecache, exc

from graphmin_widget._torch import tracebacks


def raised_by(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return caught.value


def frames_of(error):
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def fail(*_):
    raise KeyError


def test_a_backends_error_is_wrapped_and_passes_through_the_compiled_call():
    error = raised_by(torch.compile(lambda x: x + 1, backend=fail), torch.ones(1))
    assert type(error).__name__ in tracebacks.WRAPPER_EXCEPTIONS
    assert exc.InductorError.__name__ in tracebacks.WRAPPER_EXCEPTIONS
    assert isinstance(tracebacks.wrapped_exception(error), KeyError)
    assert tracebacks.passes_through_compiled_code(error.__traceback__)
    assert not tracebacks.passes_through_backward(error.__traceback__)


def test_an_error_in_backward_is_recognized():
    x = torch.ones((), requires_grad=True)
    x.register_hook(fail)
    assert tracebacks.passes_through_backward(raised_by(x.backward).__traceback__)


def test_the_frames_give_the_node_and_the_operator_that_failed():
    mm = torch.ops.aten.mm.default
    interpreter = torch.fx.Interpreter(torch.fx.symbolic_trace(lambda x: mm(x, x)))
    frames = frames_of(raised_by(interpreter.run, torch.ones(2, 3)))
    assert next(tracebacks.nodes_being_run(frames)).target is mm
    assert next(tracebacks.nodes_involved(frames)).target is mm
    assert mm in tracebacks.operators_being_called(frames)


def test_the_frames_give_the_kernel_whose_build_failed():
    future = codecache.LambdaFuture(fail)
    error = raised_by(async_compile.AsyncCompile()._wait_futures, {"cpp_fused_sin_0": future})
    assert "cpp_fused_sin_0" in tracebacks.kernels_being_built(frames_of(error))


def test_code_that_inductor_loads_is_recognized():
    module = codecache.PyCodeCache.load("def call():\n    raise KeyError\n")
    *_, caller, generated = frames_of(raised_by(module.call))
    assert tracebacks.is_inductor_output(generated)
    assert not tracebacks.is_inductor_output(caller)
