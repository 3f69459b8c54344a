"""What the automatic schedule has learnt so far. It is saved, so a resumed run goes on from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScheduleState:
    heard_the_error: bool = False
    needed: frozenset[str] = frozenset()  # calls that the failure seems to need
    suspects: tuple[str, ...] = ()  # the last other call that it needs is among these
    local: bool = True  # whether those other calls seem to sit together
    turn: tuple[int, int] | None = None  # (pass, proposal) once only polishing is left
    in_aten: bool = False
