"""A schedule yields moves on the assumption that each is rejected.

That makes it resumable, and lets spare workers run the next ones early. What the search has learnt
if a move is accepted travels with the move, as its lead.
"""

from dataclasses import dataclass

from graphmin_widget.strategies.strategy import Proposal


@dataclass(frozen=True)
class Lead:
    heard_the_error: bool = False
    needed: frozenset[str] = frozenset()  # calls that the failure seems to need
    suspects: tuple[str, ...] = ()  # the last other call that it needs is among these
    local: bool = True  # whether those other calls seem to sit together
    turn: tuple[int, int] | None = None  # (pass, proposal) once only polishing is left
    lowered: bool = False


@dataclass(frozen=True)
class Move:
    strategy: str
    granularity: int
    proposal: Proposal
    lead: Lead = Lead()
    tactic: str = ""  # the part of the automatic schedule that it comes from


def power_of_two_within(count: int) -> int:
    return 1 << max(count, 1).bit_length() - 1
