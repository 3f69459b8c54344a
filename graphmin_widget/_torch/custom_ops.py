"""Finds where the user's own operators were defined, and defines them again in another process."""

import contextlib
import importlib
import inspect
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._library import simple_registry
from torch._library.custom_ops import OPDEFS


@dataclass(frozen=True)
class CustomOp:
    name: str  # namespace::name
    module: str | None  # importing it defines the operator
    schema: str | None = None  # this and the rest are set for `torch.library.custom_op`
    implementation: Callable[..., Any] | None = None
    fake: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None
    setup_context: Callable[..., Any] | None = None
    maker: str = "custom_op"  # or "triton_op"
    device_types: tuple[str, ...] = ()  # that `implementation` is for, if not all
    kernels: tuple[tuple[str | None, Callable[..., Any]], ...] = ()  # from `register_kernel`

    @property
    def written(self) -> list[str]:
        arguments = torch._C.parse_schema(f"op{self.schema}").arguments
        return [a.name for a in arguments if a.alias_info and a.alias_info.is_write]

    def define(self) -> None:
        if self.module and not self._exists():
            with contextlib.suppress(ImportError):
                importlib.import_module(self.module)
        if not self._exists() and self.schema and self.implementation:
            _keep_alive.append(self._made())
        if made := OPDEFS.get(self.name):
            present = {device: _label(kernel) for device, kernel in _kernels_of(made).items()}
            for device, kernel in self.kernels:
                if present.get(device) != _label(kernel):
                    made.register_kernel(device, kernel)

    def _made(self) -> Any:
        devices = {"device_types": self.device_types} if self.device_types else {}
        made = getattr(torch.library, self.maker)(
            self.name, self.implementation, mutates_args=self.written, schema=self.schema, **devices
        )
        if self.fake:
            made.register_fake(self.fake)
        if self.backward:
            made.register_autograd(self.backward, setup_context=self.setup_context)
        return made

    def _exists(self) -> bool:
        try:
            operator.attrgetter(self.name.replace("::", "."))(torch.ops)
        except AttributeError:
            return False
        return True


_keep_alive: list[Any] = []


def behind(path: str) -> CustomOp | None:
    """The user's operator that `path` calls, if it calls one."""
    parts = path.split(".")
    if parts[:2] != ["torch", "ops"] or parts[2] in ("aten", "prims", "higher_order"):
        return None
    return named(f"{parts[2]}::{parts[3]}")


def named(name: str) -> CustomOp | None:
    made = OPDEFS.get(name)
    kernel = simple_registry.singleton.find(name).fake_impl.kernel
    function: Any = made._init_fn if made else kernel and kernel.func
    if is_triton := getattr(function, "__module__", "") == "torch._library.triton":
        function = _closed_over(function)
    module = getattr(function, "__module__", None) or "torch"
    if module.partition(".")[0] == "torch":
        return None
    importable = module != "__main__" and module in sys.modules
    if not made:
        return CustomOp(name, module if importable else None)
    kernels = _kernels_of(made)
    own = [device for device, each in kernels.items() if each is made._init_fn]
    return CustomOp(
        name,
        module if importable else None,
        made._schema,
        function,
        None if made._abstract_fn is function and is_triton else made._abstract_fn,
        made._backward_fn,
        made._setup_context_fn,
        "triton_op" if is_triton else "custom_op",
        () if None in own else tuple(map(str, own)),
        tuple((device, each) for device, each in kernels.items() if device not in own),
    )


def _kernels_of(made: Any) -> dict[str | None, Callable[..., Any]]:
    return {device: _closed_over(wrapper) for device, wrapper in made._backend_fns.items()}


def _closed_over(wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return inspect.getclosurevars(inspect.unwrap(wrapper)).nonlocals["fn"]


def _label(function: Any) -> object:
    """The same for a function and for its copy from another process."""
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else type(function).__name__


def all_defined() -> list[CustomOp]:
    return [op for op in map(named, list(OPDEFS)) if op]
