"""The findings about what a failure needs, and their rendering as Markdown."""

import itertools
from dataclasses import dataclass
from typing import Literal

from graphmin_widget.checks.failure import Verdict
from graphmin_widget.system.markdown import fenced

Topic = Literal["stage", "dtypes", "sizes", "values", "options"]
_OUTCOMES: dict[Verdict, str] = {
    "passes": "Passes",
    "other": "Fails in another way",
    "same": "Still fails",
}


@dataclass(frozen=True)
class Finding:
    """One change to the failing case, and what happened with it."""

    topic: Topic
    change: str
    verdict: Verdict


@dataclass(frozen=True)
class NearestPassing:
    change: str
    failing: str  # each is the graph's code, with its inputs and settings
    passing: str


@dataclass(frozen=True)
class Workaround:
    advice: str
    seen_on: str  # what it was seen to work on
    code: str = ""  # the lines to paste, if the advice needs any


@dataclass(frozen=True, repr=False)
class Explanation:
    first_failing_stage: str | None  # None if the user's check does its own compiling
    findings: tuple[Finding, ...]
    nearest_passing: NearestPassing | None
    workaround: Workaround | None
    untested: int = 0  # changes that there was no time for

    @property
    def cause(self) -> str:
        return f"It first fails in {self.first_failing_stage}." if self.first_failing_stage else ""

    def summaries(self) -> dict[Topic, str]:
        """Returns a few sentences for each topic that was tested."""
        topics = itertools.groupby(self.findings, lambda finding: finding.topic)
        return {topic: self._summary(topic, list(found)) for topic, found in topics}

    def __str__(self) -> str:
        parts = ["\n".join(f"- **{t.title()}.** {text}" for t, text in self.summaries().items())]
        if self.untested:
            parts.append(f"There was no time for {self.untested} more changes.")
        if nearest := self.nearest_passing:
            parts += [f"**Nearest graph that passes.** {nearest.change}", _side_by_side(nearest)]
        if workaround := self.workaround:
            parts.append(f"**Workaround.** {workaround.advice} It worked on {workaround.seen_on}.")
        return "\n\n".join(filter(None, parts))

    __repr__ = _repr_markdown_ = __str__

    def _summary(self, topic: Topic, findings: list[Finding]) -> str:
        changes = {
            words: [finding.change for finding in findings if finding.verdict == verdict]
            for verdict, words in _OUTCOMES.items()
        }
        if topic == "stage":
            passed = ", ".join(changes[_OUTCOMES["passes"]])
            fails = f"It first fails in {self.first_failing_stage}."
            return f"{fails} It passes in {passed}." if passed else fails
        matters = any(finding.verdict != "same" for finding in findings)
        lists = (f"{words}: {'; '.join(listed)}." for words, listed in changes.items() if listed)
        return " ".join(["They matter." if matters else "No change mattered.", *lists])


def _side_by_side(nearest: NearestPassing) -> str:
    left, right = (
        ["# fails", *nearest.failing.splitlines()],
        ["# passes", *nearest.passing.splitlines()],
    )
    width = max(map(len, left))
    rows = itertools.zip_longest(left, right, fillvalue="")
    return fenced("\n".join(f"{a:{width}} | {b}".rstrip() for a, b in rows))
