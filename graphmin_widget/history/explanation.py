"""The findings about what a failure needs, and their rendering as Markdown."""

import itertools
from dataclasses import dataclass
from typing import Literal

from graphmin_widget.checks.failure import Verdict, shortened
from graphmin_widget.history.culprit import Culprit, Listing, Role, difference
from graphmin_widget.system.markdown import as_code, fenced

Topic = Literal["stage", "dtypes", "sizes", "values", "options"]
_LONGEST_LISTING = 4000
_OUTCOMES: dict[Verdict, str] = {
    "passes": "Passes",
    "other": "Fails in another way",
    "same": "Still fails",
}


@dataclass(frozen=True)
class Experiment:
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

    def __str__(self) -> str:
        code = f"\n\n{fenced(self.code, 'python')}" if self.code else ""
        return f"**Workaround.** {self.advice} It worked on {self.seen_on}.{code}"


@dataclass(frozen=True)
class OnVersion:
    """What the script did under another interpreter."""

    torch: str
    verdict: Verdict
    ending: str = ""  # if it failed in another way

    def __str__(self) -> str:
        how = {"same": "fails in the same way", "passes": "passes"}.get(self.verdict)
        return f"With torch {self.torch} it {how or f'fails differently: {as_code(self.ending)}'}."


@dataclass(frozen=True, repr=False)
class Explanation:
    first_failing_stage: str | None  # None if the user's check does its own compiling
    findings: tuple[Experiment, ...]
    nearest_passing: NearestPassing | None
    workaround: Workaround | None
    untested: int = 0  # changes that there was no time for
    culprit: Culprit | None = None
    listings: tuple[Listing, ...] = ()
    versions: tuple[OnVersion, ...] = ()
    steps_were_tried: bool = False
    reason: str = ""  # Dynamo's own, for a graph break or a recompile

    @property
    def cause(self) -> str:
        if self.reason:
            return self.reason
        if self.culprit or not self.first_failing_stage:
            return str(self.culprit or "")
        none = " No single step of the compiler was found." if self.steps_were_tried else ""
        return f"It first fails in {self.first_failing_stage}.{none}"

    @property
    def generated_code(self) -> str | None:
        """The C++ or Triton that Inductor wrote for the graph, or its ONNX nodes."""
        listing = self._listing("generated")
        return listing.text if listing else None

    @property
    def lead(self) -> str:
        """The cause, and what the culprit changed, as Markdown."""
        if not (self.reason or self.culprit or self.steps_were_tried or self.listings):
            return ""
        parts = [f"**Cause.** {self.cause}"]
        before, after = self._listing("before"), self._listing("after")
        without, code = self._listing("generated_without"), self._listing("generated")
        if before and after:
            parts += ["The graph before (-) and after (+) that step:", _diff(before, after)]
        elif before:
            parts += [
                "The graph that it was given:",
                fenced(shortened(before.text, _LONGEST_LISTING)),
            ]
        elif without and code:
            parts += ["The code without (-) and with (+) that step:", _diff(without, code)]
        elif code and not self.steps_were_tried and len(code.text) < _LONGEST_LISTING:
            parts += ["The remaining calls became:", fenced(code.text)]
        return "\n\n".join(parts)

    def summaries(self) -> dict[Topic, str]:
        """Returns a few sentences for each topic that was tested."""
        topics = itertools.groupby(self.findings, lambda finding: finding.topic)
        return {topic: self._summary(topic, list(found)) for topic, found in topics}

    @property
    def details(self) -> str:
        """Everything but the `lead`, as Markdown."""
        parts = [str(self.workaround or ""), "\n".join(f"- {each}" for each in self.versions)]
        parts += ["\n".join(f"- **{t.title()}.** {text}" for t, text in self.summaries().items())]
        if self.untested:
            parts.append(f"There was no time for {self.untested} more changes.")
        if nearest := self.nearest_passing:
            parts += [f"**Nearest graph that passes.** {nearest.change}", _side_by_side(nearest)]
        return "\n\n".join(filter(None, parts))

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.lead, self.details]))

    __repr__ = _repr_markdown_ = __str__

    def _listing(self, role: Role) -> Listing | None:
        return next((listing for listing in self.listings if listing.role == role), None)

    def _summary(self, topic: Topic, findings: list[Experiment]) -> str:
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


def _diff(old: Listing, new: Listing) -> str:
    return fenced(shortened(difference(old, new), _LONGEST_LISTING), "diff")


def _side_by_side(nearest: NearestPassing) -> str:
    left, right = (
        ["# fails", *nearest.failing.splitlines()],
        ["# passes", *nearest.passing.splitlines()],
    )
    width = max(map(len, left))
    rows = itertools.zip_longest(left, right, fillvalue="")
    return fenced("\n".join(f"{a:{width}} | {b}".rstrip() for a, b in rows))
