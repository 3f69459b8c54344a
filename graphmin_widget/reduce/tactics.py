"""The parts of the automatic schedule, in the words that teaching mode shows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tactic:
    """One phase of the schedule. If `purpose` or `pseudocode` is empty, the strategy's is used."""

    name: str
    title: str
    purpose: str = ""
    pseudocode: str = ""
    if_kept: str = "keep it, and go on from it"
    if_rejected: str = "put the graph back"


ERROR = Tactic(
    "error",
    "Follow the error",
    "see whether the error names its own cause",
    "for reach in 0, 2, 5:\n    candidate = the named call, and calls within reach",
    "keep it, and stop widening",
)
STRETCH = Tactic(
    "stretch",
    "Start where the error begins",
    "skip the calls whose compiled values were right",
    "after the first compile:\n    candidate = the calls from the last right value to a wrong one",
)
HALVES = Tactic(
    "halves",
    "Search by halves",
    "learn which half of the suspect calls hides the bug",
    "up to 4 times, halve the suspects:\n    candidate = the first half, and what it reads",
    "keep it, and suspect that half",
    "put the graph back, and suspect the other half",
)
OPERANDS = Tactic(
    "operands",
    "Test the last suspect",
    "see whether the last suspect fails with little around it",
    "for depth in 0, 1, 2, 3:\n    candidate = the needed calls, and operands that deep",
)
REMAINDER = Tactic(
    "remainder",
    "Check the suspects that are left",
    "make sure that the bug really is among the suspects left",
    "when no first half has failed:\n    candidate = the suspects left, and what they read",
    if_rejected="put the graph back, and search from the end",
)
PREFIXES = Tactic(
    "prefixes",
    "Search from the end",
    "find the last call that the bug needs",
    "until one is left, halve the suspects:\n"
    "    candidate = all before the second half, and needed calls",
    "keep it, and suspect the first half",
    "put the graph back, and suspect the second half",
)
FIRST_CALLS = Tactic(
    "first_calls",
    "Drop the first calls",
    "see whether the first calls only make the bug's inputs",
    "once few calls are left:\n    candidate = the graph without its first calls",
)
POLISH = Tactic("polish", "Each strategy in turn")
TACTICS = (ERROR, STRETCH, HALVES, OPERANDS, REMAINDER, PREFIXES, FIRST_CALLS, POLISH)
