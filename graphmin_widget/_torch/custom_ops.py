"""Finds where the user's own operators were defined, and defines them again in another process."""

import contextlib
import importlib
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

    @property
    def written(self) -> list[str]:
        arguments = torch._C.parse_schema(f"op{self.schema}").arguments
        return [a.name for a in arguments if a.alias_info and a.alias_info.is_write]

    def define(self) -> None:
        if self.module and not self._exists():
            with contextlib.suppress(ImportError):
                importlib.import_module(self.module)
        if self._exists() or not (self.schema and self.implementation):
            return
        made = torch.library.custom_op(
            self.name, self.implementation, mutates_args=self.written, schema=self.schema
        )
        if self.fake:
            made.register_fake(self.fake)
        if self.backward:
            made.register_autograd(self.backward, setup_context=self.setup_context)
        _keep_alive.append(made)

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
    function = made._init_fn if made else kernel and kernel.func
    module = getattr(function, "__module__", None) or "torch"
    if module.partition(".")[0] == "torch":
        return None
    importable = module != "__main__" and module in sys.modules
    if not made:
        return CustomOp(name, module if importable else None)
    return CustomOp(
        name,
        module if importable else None,
        made._schema,
        made._init_fn,
        made._abstract_fn,
        made._backward_fn,
        made._setup_context_fn,
    )


def all_defined() -> list[CustomOp]:
    return [op for op in map(named, list(OPDEFS)) if op]
