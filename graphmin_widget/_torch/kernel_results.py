"""Shows the tensors that Inductor's kernels leave behind, without compiling anything again."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

_KERNELS = ("cpp_fused", "triton_poi", "triton_per", "triton_red", "triton_tem", "extern_kernels")


@dataclass(frozen=True)
class _Observed:
    """Stands for a kernel, or for an object whose methods launch kernels."""

    _kernel: Any
    _see: Callable[[torch.Tensor], None]

    def __getattr__(self, name: str) -> "_Observed":
        return _Observed(getattr(self._kernel, name), self._see)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._kernel(*args, **kwargs)
        for value in (*args, *kwargs.values(), result):
            if isinstance(value, torch.Tensor):
                self._see(value)
        return result


@contextlib.contextmanager
def observed(see: Callable[[torch.Tensor], None]) -> Iterator[None]:
    """Calls `see` after each kernel that is compiled already, with every tensor that it got."""
    from torch._inductor.codecache import PyCodeCache

    with contextlib.ExitStack() as stack:
        for scope in (vars(module) for module in PyCodeCache.modules if hasattr(module, "call")):
            kernels = {name: each for name, each in scope.items() if name.startswith(_KERNELS)}
            stack.callback(scope.update, kernels)
            scope.update({name: _Observed(each, see) for name, each in kernels.items()})
        yield
