"""The result of reading one of PyTorch's files or folders."""

from dataclasses import dataclass, field

from graphmin_widget.case.case import Case
from graphmin_widget.checks.check import Check


@dataclass(frozen=True)
class Step:
    """One script, or one candidate in a console log."""

    label: str  # where it is: "checkpoints/8.py", or "line 120"
    case: Case | None  # a log has none
    nodes: int = 0  # as a log states it, with fx's output node
    strategy: str = ""  # by our name for it, where that is known
    granularity: int = 1
    kept: bool = True  # False for a candidate that a log shows to have been rejected
    error: str = ""  # the failure, where it was recorded


@dataclass(frozen=True)
class Reading:
    """The first step is the original. A node has one name in all the steps that hold it."""

    steps: tuple[Step, ...]
    check: Check = field(default_factory=Check)
    notes: tuple[str, ...] = ()
