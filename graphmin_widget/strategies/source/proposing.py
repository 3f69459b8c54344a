"""What the strategies for Python source share."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphmin_widget.case.draft import Draft
from graphmin_widget.strategies.strategy import Proposal, quoting


def proposed(draft: Draft, sentence: str, line: str = "") -> Iterator[Proposal]:
    """The sentence is completed from the edit, which also removes what it leaves unused."""
    left = [part for part in draft.statements() if hasattr(part, "node")]
    if edit := draft.edit():
        if unused := [part for part in left if part.node.name in edit.remove]:
            fate = "is then unused, and goes" if len(unused) == 1 else "are then unused, and go"
            sentence = f"{sentence.removesuffix('.')}; {naming(unused)} {fate} too."
        yield Proposal(edit, sentence, line)


def naming(parts: Sequence[Any]) -> str:
    first = quoting(parts[0].node.target)
    return first if len(parts) == 1 else f"{len(parts)} statements, from {first} on"
