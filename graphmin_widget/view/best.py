"""Describes the smallest graph for the Result tab, with the user's lines that it came from."""

from graphmin_widget.history.attempts import Checkpoint
from graphmin_widget.view import messages
from graphmin_widget.view.details import size_message
from graphmin_widget.view.provenance import SOURCE

_MOST_LINES = 12


def best_message(best: Checkpoint) -> messages.Best:
    # Lowering to ATen loses the lines, so they come from the last graph before it.
    lines = next(filter(None, map(_lines_of, best.lineage())), [])
    return messages.Best(best.number, size_message(best), lines[:_MOST_LINES])


def _lines_of(point: Checkpoint) -> list[messages.SourceLine]:
    by_source: dict[str, list[str]] = {}
    for node in point.case.graph.nodes:
        if node.is_call and (
            node.facts.ran.is_compiled if node.facts.ran else node.op != "statement"
        ):
            by_source.setdefault(node.facts.source, []).append(node.name)
    return [
        messages.SourceLine(found["place"].removesuffix(":"), found["code"].strip(), names)
        for source, names in by_source.items()
        if (found := SOURCE.match(source))
    ]
