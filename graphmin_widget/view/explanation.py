"""An explanation as the Explain tab reads it. It mirrors js/src/types.ts."""

import difflib
import functools
from dataclasses import asdict

from graphmin_widget.history.explanation import Explanation, NearestPassing
from graphmin_widget.view.details import Json

_LINES_OF_CONTEXT = 6


def explanation_json(explanation: Explanation) -> Json:
    nearest, workaround = explanation.nearest_passing, explanation.workaround
    return {
        "firstFailingStage": explanation.first_failing_stage,
        "findings": [asdict(finding) for finding in explanation.findings],
        "nearest": nearest and {"change": nearest.change, "hunks": _hunks(nearest)},
        "workaround": workaround and {"advice": workaround.advice, "seenOn": workaround.seen_on},
        "untested": explanation.untested,
    }


@functools.lru_cache(maxsize=1)
def _hunks(nearest: NearestPassing) -> list[Json]:
    """Stretches of both listings. Lines far from a difference would only swell the snapshot."""
    failing, passing = nearest.failing.splitlines(), nearest.passing.splitlines()
    matcher = difflib.SequenceMatcher(None, failing, passing)
    hunks: list[Json] = []
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        left, right = failing[start:end], passing[other_start:other_end]
        if left == right and len(left) > 3 * _LINES_OF_CONTEXT:
            gap = f"… {len(left) - 2 * _LINES_OF_CONTEXT} more lines"
            left = right = [*left[:_LINES_OF_CONTEXT], gap, *left[-_LINES_OF_CONTEXT:]]
        hunks.append({"failing": left, "passing": right})
    return hunks
