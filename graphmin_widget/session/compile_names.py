"""Refuses a backend, mode or option that `torch.compile` does not know, before a search starts."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget import arguments
from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.report import Emit
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.targets import target_of
from graphmin_widget.workers.pool import CannotSend

# Asking for the whole list imports Dynamo, which takes seconds.
_ALWAYS_THERE = ("inductor", "eager", "aot_eager")


@dataclass(frozen=True)
class _Backends:
    names: list[str]


def require_known(given: dict[str, Any], settings: Settings, oracle: Oracle, ask: bool) -> None:
    """`given` holds the keywords that the user passed, and `settings` is what they led to.

    With `ask`, a worker may be started to see what `setup` registers.
    """
    backend, target = settings.backend, target_of(settings, oracle.check)
    if (
        not target.uses_dynamo or oracle.executor.cluster
    ):  # a cluster has its own torch and packages
        return
    if given.get("mode") and given.get("options"):
        advice = "torch.compile takes a mode or options, and not both. Leave one out."
        raise arguments.BadArgument("mode", given["mode"], advice)
    if isinstance(backend, str) and "backend" in given and backend not in _ALWAYS_THERE:
        _require_backend(backend, oracle, ask)
    if (
        target.uses_inductor
        and (given.get("mode") or given.get("options"))
        and not oracle.executor.setup
    ):
        _require_inductors(settings)


def _require_backend(name: str, oracle: Oracle, ask: bool) -> None:
    known: list[str] | None = _backends()
    if known and name not in known and oracle.executor.setup and oracle.executor.pool.isolated:
        known = _backends_after_setup(oracle) if ask else None
    if known:
        advice = (
            "Check the backend's name against torch.compiler.list_backends(exclude_tags=()), or "
            "register your own first."
        )
        arguments.one_of("backend", name, [*known, "torchscript"], advice)


def _backends_after_setup(oracle: Oracle) -> list[str] | None:
    """None if no worker can say. The search then meets the same trouble, and reports it."""
    with contextlib.suppress(CannotSend):
        if answer := oracle.executor.run(_report_backends).last(_Backends):
            return answer.names
    return None


def _report_backends(emit: Emit) -> None:
    emit(_Backends(_backends()))


def _backends() -> list[str]:
    return torch.compiler.list_backends(exclude_tags=())


def _require_inductors(settings: Settings) -> None:
    from torch._inductor import config, list_mode_options

    if settings.mode:
        modes = list(list_mode_options())
        arguments.one_of("mode", settings.mode, modes, f"Inductor's modes are {', '.join(modes)}.")
    names = config.get_config_copy() if settings.options else {}
    for key in settings.options:
        advice = "torch._inductor.list_options() lists those that Inductor has."
        arguments.one_of("A key of options", key.replace("-", "_"), names, advice)
