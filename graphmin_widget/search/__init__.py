"""The Minimizer: one gate, the schedules, and the history."""

from graphmin_widget.search.history import Attempt, Checkpoint, Progress, Rerun, Trial
from graphmin_widget.search.minimizer import Minimizer
from graphmin_widget.search.result import Result
from graphmin_widget.search.schedules import largest_granularity

__all__ = [
    "Attempt",
    "Checkpoint",
    "Minimizer",
    "Progress",
    "Rerun",
    "Result",
    "Trial",
    "largest_granularity",
]
