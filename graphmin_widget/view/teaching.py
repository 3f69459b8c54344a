"""What teaching mode shows beside a trial. It mirrors `Lesson` in js/src/types.ts."""

from collections.abc import Sequence
from typing import Any

from graphmin_widget.history.attempts import Trial
from graphmin_widget.reduce.tactics import POLISH, TACTICS, Tactic
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.strategy import Strategy

_BY_HAND = Tactic(
    "by_hand",
    "By hand",
    "test your own hunch",
    "for the nodes that you selected:\n    candidate = the graph without them, or them alone",
)
_TACTICS = {tactic.name: tactic for tactic in (*TACTICS, _BY_HAND)}


def lesson(trial: Trial, own: Sequence[Strategy]) -> dict[str, Any]:
    """Each line of pseudocode comes with the part that it plays."""
    strategy = next((s for s in (*own, *STRATEGIES) if s.name == trial.strategy), None)
    # A strategy that is known only by name gets the class's defaults.
    words = strategy or Strategy
    title = strategy.title if strategy else trial.strategy
    tactic = _TACTICS.get(trial.tactic or trial.strategy, Tactic("", title))
    *loops, proposing = (tactic.pseudocode or words.pseudocode or "candidate = ?").splitlines()
    indent = proposing.removesuffix(proposing.lstrip())
    lines = [
        *(("loop", line) for line in loops),
        ("propose", proposing),
        ("run", f"{indent}run the candidate"),
        ("keep", f"{indent}if it fails the same way: {tactic.if_kept}"),
        ("reject", f"{indent}else: {tactic.if_rejected}"),
    ]
    if tactic is POLISH:
        lines.append(("loop", "take the next strategy, until none keeps anything"))
    elif words.granular and not tactic.pseudocode:
        lines.append(("halve", "with nothing left to try, halve n and go again"))
    return {
        "title": f"{tactic.title}: {title}" if tactic is POLISH else tactic.title,
        "purpose": tactic.purpose or words.purpose,
        "lines": lines,
        "usesGranularity": words.granular and not tactic.pseudocode,
    }
