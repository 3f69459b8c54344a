"""What it takes to make a finding happen again, away from the program that it was seen in."""

from dataclasses import dataclass
from typing import Any

from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure


@dataclass(frozen=True)
class Evidence:
    check: Check  # finds it in a worker
    failure: Failure | None = None  # as it was seen
    cases: tuple[Case, ...] = ()  # the simplest first
    is_random: bool = False  # the graph drew random numbers
    operators: tuple[Any, ...] = ()  # the definitions of the user's own, which the cases call
