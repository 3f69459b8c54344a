"""A move is one edit that a schedule wants to try.

A schedule yields its moves as if each will be rejected. That makes it resumable, and lets idle
workers start on the next ones early. Each move carries the `ScheduleState` to continue from if it
is accepted.
"""

from dataclasses import dataclass, field

from graphmin_widget.history.schedule_state import ScheduleState
from graphmin_widget.strategies.strategy import Proposal


@dataclass(frozen=True)
class Move:
    strategy: str
    granularity: int
    proposal: Proposal
    schedule: ScheduleState = field(default_factory=ScheduleState)
    tactic: str = ""  # the part of the automatic schedule that it comes from


def power_of_two_within(count: int) -> int:
    return 1 << max(count, 1).bit_length() - 1
