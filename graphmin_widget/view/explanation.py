"""Converts an explanation to the message that the Explain tab shows."""

import difflib
import functools

from graphmin_widget.history.culprit import Listing
from graphmin_widget.history.explanation import Explanation, NearestPassing
from graphmin_widget.view import messages

_LINES_OF_CONTEXT = 6


def explanation_message(explanation: Explanation) -> messages.Explanation:
    nearest, workaround = explanation.nearest_passing, explanation.workaround
    return messages.Explanation(
        first_failing_stage=explanation.first_failing_stage,
        cause=explanation.cause,
        findings=[messages.Finding(f.topic, f.change, f.verdict) for f in explanation.findings],
        nearest=messages.NearestPassing(nearest.change, _hunks(nearest)) if nearest else None,
        workaround=messages.Workaround(workaround.advice, workaround.code, workaround.seen_on)
        if workaround
        else None,
        untested=explanation.untested,
        culprit=explanation.culprit.subject if explanation.culprit else "",
        listings=list(map(_listing, explanation.listings)),
        versions=list(map(str, explanation.versions)),
    )


def _listing(listing: Listing) -> messages.Listing:
    lines = (messages.ListingLine(x.text, list(x.nodes), x.error) for x in listing.lines)
    return messages.Listing(listing.role, list(lines))


@functools.lru_cache(maxsize=1)
def _hunks(nearest: NearestPassing) -> list[messages.Hunk]:
    """Aligns the two listings. Long unchanged parts are shortened to keep the snapshot small."""
    failing, passing = nearest.failing.splitlines(), nearest.passing.splitlines()
    matcher = difflib.SequenceMatcher(None, failing, passing)
    hunks: list[messages.Hunk] = []
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        left, right = failing[start:end], passing[other_start:other_end]
        if left == right and len(left) > 3 * _LINES_OF_CONTEXT:
            gap = f"… {len(left) - 2 * _LINES_OF_CONTEXT} more lines"
            left = right = [*left[:_LINES_OF_CONTEXT], gap, *left[-_LINES_OF_CONTEXT:]]
        hunks.append(messages.Hunk(failing=left, passing=right))
    return hunks
