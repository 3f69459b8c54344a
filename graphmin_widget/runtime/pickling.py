"""Pickles the user's objects to send them to our own workers."""

import contextlib
import importlib
import io
import linecache
import marshal
import operator
import pickle
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from graphmin_widget._torch import compiled, custom_ops, triton_kernels
from graphmin_widget._torch.operators import (
    CustomOpDef,
    OpOverload,
    OpOverloadPacket,
    qualified_name,
)
from graphmin_widget.case.functions import Function
from graphmin_widget.case.recording import Recorder, is_plain_tensor
from graphmin_widget.case.restoring import Everything, Restorer
from graphmin_widget.runtime.user_source import is_library


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Function) and (op := custom_ops.behind(value.path)):
            return _after_defining, (op, value.path)
        if isinstance(value, OpOverload | OpOverloadPacket):
            return Function.resolve, (Function.of(value),)
        if isinstance(value, types.ModuleType) and type(value).__module__.startswith("torch"):
            return _torch_module, (value.__name__,)  # torch.ops and the configs are odd modules
        if isinstance(value, types.CodeType):  # cloudpickle would drop the file name
            name = value.co_filename
            # Triton reads a kernel's source, and a cluster lacks the user's script.
            is_shared = Path(name).is_file() and "triton" not in sys.modules
            lines = None if is_shared else linecache.getlines(name)
            return _code, (marshal.dumps(value), lines)
        if triton_kernels.is_kernel(value):  # it holds locks and compiled code
            return triton_kernels.put_together, triton_kernels.taken_apart(value)
        if isinstance(value, CustomOpDef):
            return _caller_of, tuple(qualified_name(value).split("::"))
        inner = compiled.without_wrapper(value) if isinstance(value, types.FunctionType) else None
        if inner is not None:
            return _itself, (inner,)
        return super().reducer_override(value)


class _TensorPickler(Pickler):
    """Puts tensors in the run's folder, where each is stored once."""

    def __init__(self, file: io.BytesIO, folder: Path | None) -> None:
        super().__init__(file)
        self._recorder = Recorder(folder)
        self._seen: dict[int, tuple[Any, Any]] = {}
        self.values: list[Any] = []

    def persistent_id(self, value: Any) -> Any:
        if not is_plain_tensor(value):
            return None
        if id(value) not in self._seen:
            grad = value.grad if value.is_leaf else None
            self._seen[id(value)] = value, (len(self.values), vars(value), grad)
            self.values.append(self._recorder.record(value, "tensor"))
        return self._seen[id(value)][1]


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, content: bytes, values: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._restorer, self._values = Restorer((), Everything()), values

    def persistent_load(self, pid: Any) -> Any:
        index, attributes, grad = pid
        tensor = self._restorer.restore(self._values[index])
        vars(tensor).update(attributes)
        if grad is not None:
            tensor.grad = grad
        return tensor


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def dumps_with_tensors(value: Any, folder: Path | None) -> tuple[bytes, list[Any]]:
    """Returns the pickle and, separately, its tensors, so that they can be transferred once."""
    file = io.BytesIO()
    pickler = _TensorPickler(file, folder)
    pickler.dump(value)
    return file.getvalue(), pickler.values


def loads_with_tensors(content: bytes, values: list[Any]) -> Any:
    return _TensorUnpickler(content, values).load()


@contextlib.contextmanager
def own_code_by_value() -> Iterator[None]:
    """Importing the user's module, as unpickling otherwise would, could run their program."""
    tops = {name.partition(".")[0] for name in list(sys.modules)} - {__name__.partition(".")[0]}
    tops -= cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name in tops:
            module = sys.modules.get(name)
            if getattr(module, "__name__", "") == name and not is_library(name):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def main_globals() -> types.FunctionType:
    """A dummy function that carries the globals of `__main__` through a pickle.

    Once unpickled, it shares its globals with the `__main__` functions that were pickled with it.
    """
    return types.FunctionType((lambda: None).__code__, vars(sys.modules["__main__"]))


@contextlib.contextmanager
def lent_to_main(holder: types.FunctionType) -> Iterator[None]:
    """Adds `holder`'s globals to `__main__` for the block, since Dynamo looks them up there."""
    main = vars(sys.modules["__main__"])
    lent = {name: value for name, value in holder.__globals__.items() if name not in main}
    main.update(lent)
    try:
        yield
    finally:
        for name in lent:
            main.pop(name, None)


def _after_defining(op: custom_ops.CustomOp, path: str) -> Function:
    op.define()
    return Function(path)


def _code(content: bytes, lines: list[str] | None) -> types.CodeType:
    """`lines` is the source of a notebook cell, for tracebacks."""
    code = marshal.loads(content)
    if lines:
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


def _torch_module(name: str) -> Any:
    if name.startswith("torch.ops"):
        return operator.attrgetter(name.removeprefix("torch."))(torch)
    return importlib.import_module(name)


def _itself(value: Any) -> Any:
    return value


def _caller_of(namespace: str, name: str) -> Any:
    """Finds the operator only when called, since its own functions may refer to it."""
    return lambda *args, **kwargs: getattr(getattr(torch.ops, namespace), name)(*args, **kwargs)
