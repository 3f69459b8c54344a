"""What the automatic schedule has learnt so far. It is saved, so that a resumed run keeps it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScheduleState:
    heard_the_error: bool = False  # whether the calls that the error names have been tried
    needed: frozenset[str] = frozenset()  # calls that the failure seems to need
    suspects: tuple[str, ...] = ()  # the last needed call not yet found is one of these
    local: bool = True  # whether the needed calls not yet found seem to be close together
    turn: tuple[int, int] | None = None  # the (pass, proposal) to resume at, once bisection is over
    in_aten: bool = False  # whether lowering to ATen has been tried
