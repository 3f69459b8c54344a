"""Refuses a backend, mode or option that `torch.compile` does not know, before a search starts."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch

from graphmin_widget import arguments, names
from graphmin_widget._torch.backends import inductor_modes, inductor_options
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
    """Raises if the user passed a backend, mode or option that does not exist.

    `given` holds the user's keywords, and `settings` is the result of applying them. With `ask`,
    this may start a worker to see which backends `setup` registers.
    """
    backend, target = settings.backend, target_of(settings, oracle.check)
    for name in ("backward", "mode", "dynamic") if target.exports else ():
        if given.get(name):
            advice = (
                f"backend={backend!r} has no such setting. It takes dynamic_shapes and options."
            )
            raise arguments.BadArgument(name, given[name], advice)
    # A cluster has its own torch and packages, so names cannot be checked here.
    if not target.uses_dynamo or oracle.executor.cluster:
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
        _require_inductor_names(settings)


def _require_backend(name: str, oracle: Oracle, ask: bool) -> None:
    known: list[str] | None = _backends()
    if known and name not in known and oracle.executor.setup and oracle.executor.pool.isolated:
        known = _backends_after_setup(oracle) if ask else None
    if known:
        advice = (
            "Check the backend's name against torch.compiler.list_backends(exclude_tags=()), or "
            "register your own first."
        )
        arguments.one_of("backend", name, [*known, *names.OTHER_BACKENDS], advice)


def _backends_after_setup(oracle: Oracle) -> list[str] | None:
    """Returns None if the worker fails. The search then hits the same error, and reports it."""
    with contextlib.suppress(CannotSend):
        if answer := oracle.executor.run(_report_backends).last(_Backends):
            return answer.names
    return None


def _report_backends(emit: Emit) -> None:
    emit(_Backends(_backends()))


def _backends() -> list[str]:
    return torch.compiler.list_backends(exclude_tags=())


def _require_inductor_names(settings: Settings) -> None:
    if settings.mode:
        modes = inductor_modes()
        arguments.one_of("mode", settings.mode, modes, f"Inductor's modes are {', '.join(modes)}.")
    known = inductor_options() if settings.options else []
    for key in settings.options:
        advice = "torch._inductor.list_options() lists those that Inductor has."
        arguments.one_of("A key of options", key.replace("-", "_"), known, advice)
