"""Builds the title and pseudocode that teaching mode shows beside a candidate."""

from collections.abc import Sequence

from graphmin_widget.history.attempts import Trial
from graphmin_widget.reduce.tactics import POLISH, TACTICS, Tactic
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.view import messages

_BY_HAND = Tactic(
    "by_hand",
    "By hand",
    "test your own hunch",
    "for the nodes that you selected:\n    candidate = the graph without them, or them alone",
)
_TACTICS = {tactic.name: tactic for tactic in (*TACTICS, _BY_HAND)}


def lesson(trial: Trial, own: Sequence[Strategy]) -> messages.Lesson:
    """Labels each line of pseudocode with its step, so that the page can highlight it."""
    strategy = next((s for s in (*own, *STRATEGIES) if s.name == trial.strategy), None)
    # A strategy that is known only by name gets the class's defaults.
    described = strategy or Strategy
    title = strategy.title if strategy else trial.strategy
    tactic = _TACTICS.get(trial.tactic or trial.strategy, Tactic("", title))
    *loops, proposing = (tactic.pseudocode or described.pseudocode or "candidate = ?").splitlines()
    indent = proposing.removesuffix(proposing.lstrip())
    lines: list[tuple[messages.Beat, str]] = [("loop", line) for line in loops]
    lines += [
        ("propose", proposing),
        ("run", f"{indent}run the candidate"),
        ("keep", f"{indent}if it fails the same way: {tactic.if_kept}"),
        ("reject", f"{indent}else: {tactic.if_rejected}"),
    ]
    if tactic is POLISH:
        lines.append(("loop", "take the next strategy, until none makes progress"))
    elif described.granular and not tactic.pseudocode:
        lines.append(("halve", "when no candidates are left, halve n and repeat"))
    return messages.Lesson(
        title=f"{tactic.title}: {title}" if tactic is POLISH else tactic.title,
        purpose=tactic.purpose or described.purpose,
        lines=lines,
        uses_granularity=described.granular and not tactic.pseudocode,
    )
