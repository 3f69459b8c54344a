"""Queries that look inside the compiler, or change it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphmin_widget._torch import step_switches
from graphmin_widget._torch.compiler_steps import Step
from graphmin_widget.checks.report import Emit
from graphmin_widget.jobs.query import Query
from graphmin_widget.targets import target_of


@dataclass(frozen=True)
class StepQuery(Query):
    """Also reports the compiler's steps, its graphs and its code, and skips the steps in `off`."""

    off: frozenset[Step] = frozenset()

    def __call__(self, emit: Emit) -> None:
        with target_of(self.case.settings, self.check).observed(self.off, emit):
            super().__call__(emit)


@dataclass(frozen=True)
class PatchedQuery(Query):
    """Runs the very lines that a workaround tells the user to paste."""

    patch: str = ""

    def __call__(self, emit: Emit) -> None:
        with_patch(self.patch, super().__call__, emit)


def with_patch(patch: str, job: Callable[..., None], *arguments: Any) -> None:
    with step_switches.patched(patch):
        job(*arguments)
