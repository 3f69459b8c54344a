"""The search: one gate, the schedules, and the history."""

from graphmin_widget.search.history import Attempt, Checkpoint, Progress, Rerun, Trial
from graphmin_widget.search.schedules import largest_granularity

__all__ = [
    "Attempt",
    "Checkpoint",
    "Progress",
    "Rerun",
    "Trial",
    "largest_granularity",
]
