"""A schedule yields moves on the assumption that each is rejected.

That makes it resumable, and lets spare workers run the next ones early. What the search has learnt
if a move is accepted travels with the move.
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
