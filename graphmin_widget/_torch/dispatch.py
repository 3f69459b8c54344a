"""Sees the operators that a block calls, below autograd and inside tensor subclasses."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch.utils import _python_dispatch

from graphmin_widget._torch import custom_ops

Nature = Literal["pure", "random", "collective", "opaque"]
_TORCHS_OWN = {"aten", "prim", "prims", "inductor", "profiler", "mkl", "mkldnn", "onednn"}
_TORCHS_OWN |= {"quantized", "_quantized", "quantized_decomposed", "debugprims", "rngprims"}
_COLLECTIVES = {"_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor"}
_LOCAL = {"wait_tensor", "_wrap_tensor_autograd"}
# These only call the operator that they are given.
_CALLERS = {"auto_functionalized", "auto_functionalized_v2", "with_effects"}
_CALLERS |= {"run_and_save_rng_state", "graphsafe_run_with_rng_state"}
_KEYS = torch._C.DispatchKey
_COMPOSITE = _KEYS.CompositeImplicitAutograd


class Mode(_python_dispatch.TorchDispatchMode):
    """Unlike torch's own modes, it sets no flag that Dynamo would see in another thread."""

    supports_higher_order_operators = True

    def call(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def begin(self) -> None:
        torch._C._push_on_torch_dispatch_stack(self)

    def end(self) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    def __enter__(self) -> Any:
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, torch._ops.HigherOrderOperator):
            if op.name() not in _CALLERS:
                return op(*args, **kwargs)
            kernels = op.py_kernels
            kernel = kernels.get(_KEYS.BackendSelect) or kernels[_KEYS.CompositeExplicitAutograd]
            with self:
                return kernel(*args, **kwargs)
        if self.is_tracing():  # DTensor works out its shapes with fake tensors
            return op(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # the subclass goes first, and we see what it calls
        if nature_of(op) == "random" and _is_composite(op):
            with self:  # under `inference_mode`, nothing has yet taken `dropout` apart
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        return self.call(op, args, kwargs)

    def is_tracing(self) -> bool:
        return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


@contextlib.contextmanager
def without_modes() -> Iterator[None]:
    """Hides a block from modes such as that of selective checkpointing, which counts operators."""
    if not torch._C._len_torch_dispatch_stack():
        yield
        return
    with _python_dispatch._disable_current_modes():
        yield


@functools.cache
def nature_of(op: Any) -> Nature:
    """Whether a second call of the operator would give the same result, and go unnoticed."""
    if op.namespace in _COLLECTIVES:
        return "pure" if name_of(op) in _LOCAL else "collective"
    if op.namespace in _TORCHS_OWN:
        return "random" if torch.Tag.nondeterministic_seeded in op.tags else "pure"
    own = custom_ops.named(op._schema.name)
    return "pure" if own and own.maker == "triton_op" else "opaque"


@functools.cache
def _is_composite(op: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE)


def name_of(op: Any) -> str:
    return op._opname


def arguments_of(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument by its name, with the defaults."""
    schema = op._schema.arguments
    given = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
    return {each.name: given.get(each.name, each.default_value) for each in schema}


@functools.cache
def written_by(op: Any) -> tuple[str, ...]:
    """The names of the arguments that it changes."""
    return tuple(a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write)


def returns_what_it_writes(op: Any) -> bool:
    return any(each.alias_info and each.alias_info.is_write for each in op._schema.returns)


def awaited(tensor: torch.Tensor) -> torch.Tensor:
    """Waits for the collective that fills the tensor. Waiting twice does no harm."""
    return torch.ops._c10d_functional.wait_tensor(tensor)


def is_fake(value: Any) -> bool:
    from torch._subclasses.fake_tensor import is_fake

    return is_fake(value)
