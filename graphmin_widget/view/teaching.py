"""Builds the pseudocode and the conclusion that teaching mode shows beside a candidate."""

from collections.abc import Sequence

from graphmin_widget.history.attempts import Attempt, Trial
from graphmin_widget.reduce.tactics import POLISH, TACTICS, Tactic
from graphmin_widget.strategies import STRATEGIES
from graphmin_widget.strategies.source import SOURCE_STRATEGIES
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
    strategy = next(
        (s for s in (*own, *STRATEGIES, *SOURCE_STRATEGIES) if s.name == trial.strategy), None
    )
    # A strategy that is known only by name gets the class's defaults.
    described = strategy or Strategy
    title = strategy.title if strategy else trial.strategy
    tactic = _TACTICS.get(trial.tactic or trial.strategy, Tactic("", title))
    *loops, proposing = (tactic.pseudocode or described.pseudocode or "candidate = ?").splitlines()
    if trial.line:
        proposing = f"{proposing.partition('candidate =')[0]}candidate = {trial.line}"
    halves = described.granular and not tactic.pseudocode and tactic is not POLISH
    if_kept = "keep it, and reset n unless you chose it" if halves else tactic.if_kept
    indent = proposing.removesuffix(proposing.lstrip())
    lines: list[tuple[messages.Beat, str]] = [("loop", line) for line in loops]
    lines += [
        ("propose", proposing),
        ("run", f"{indent}run the candidate"),
        ("keep", f"{indent}if it fails the same way: {if_kept}"),
        ("reject", f"{indent}else: {tactic.if_rejected}"),
    ]
    if tactic is POLISH:
        lines.append(("loop", "take the next strategy, until none makes progress"))
    elif halves:
        lines.append(("halve", "when no candidates are left, halve n and repeat"))
    noun = trial.base.case.graph.noun
    lines = [(beat, text.replace("the graph", f"the {noun}")) for beat, text in lines]
    return messages.Lesson(
        title=f"{tactic.title}: {title}" if tactic is POLISH else tactic.title,
        purpose=tactic.purpose or described.purpose,
        lines=lines,
        uses_granularity=described.granular and not tactic.pseudocode,
    )


def conclusion(attempt: Attempt) -> str:
    """What follows from the verdict, and no more than that."""
    subject = attempt.base.case.graph.noun
    if not attempt.base.confirmed:
        return "that is what PyTorch's files say, and it has not been run here"
    match attempt.verdict:
        case "same":
            return f"it still fails, so {_learnt_from_keeping(attempt)}"
        case "passes" if attempt.remark:
            return f"{attempt.remark}, so it does not count, and the change is undone"
        case "passes":
            return f"the failure is gone, so {_learnt_from_passing(attempt)}"
        case "other":
            return "it fails in another way, which may be another bug, so the change is undone"
        case "invalid":
            return (
                f"the {subject} no longer runs, which says nothing about the bug, so it is undone"
            )


def _learnt_from_keeping(attempt: Attempt) -> str:
    if not (attempt.base.case.graph.has_values or attempt.edit.is_cut):
        return (
            "the search goes on with the new program"
            if attempt.accepted
            else "it is undone only because it is no smaller"
        )
    if attempt.adds_nodes:
        return "the search goes on with the new graph"
    if attempt.new_inputs:
        return "the bug needs at most the results of what was removed"
    if attempt.removed:
        return "the bug does not need what was removed"
    return "the bug does not need that, and the change stays"


def _learnt_from_passing(attempt: Attempt) -> str:
    if attempt.edit.values and attempt.size.elements < attempt.base.size.elements:
        return "the bug needs the larger size, or just some of the elements that were cut off"
    if attempt.removed and attempt.edit.is_cut:
        return "the bug needs something that was removed"
    return "something in this change matters to the bug"
