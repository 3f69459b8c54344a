"""What the strategies for Python source share."""

from collections.abc import Iterator, Sequence
from typing import Any

from graphmin_widget.case.draft import Draft
from graphmin_widget.strategies.strategy import Proposal, quoting


def proposed(draft: Draft, sentence: str) -> Iterator[Proposal]:
    if edit := draft.edit():
        yield Proposal(edit, sentence)


def naming(parts: Sequence[Any]) -> str:
    first = quoting(parts[0].node.target)
    return first if len(parts) == 1 else f"{len(parts)} statements, from {first} on"
