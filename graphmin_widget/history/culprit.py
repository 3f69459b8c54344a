"""The step of the compiler that a failure was traced to, and what the compiler made of the case."""

import difflib
from dataclasses import dataclass
from typing import Literal

from graphmin_widget.system.markdown import as_code

CulpritKind = Literal["pattern", "pass", "decomposition", "lowering", "codegen"]
Role = Literal["aten", "before", "after", "generated", "generated_without"]

_SUBJECTS = {
    "pattern": "the pattern {}",
    "pass": "the graph pass {}",
    "decomposition": "the decomposition of {}",
    "lowering": "the lowering of {}",
}
_MAY_HIDE = " That may only hide a fault in a later step."


@dataclass(frozen=True)
class Culprit:
    kind: CulpritKind
    name: str
    location: str  # file:line
    is_fixed_without: bool = False  # the case was seen to pass with this step alone turned off
    raised: bool = False  # the exception came from inside it
    queries: int = 0  # that it took to find
    hidden_by: str = ""  # an earlier step, without which the exception is not reached

    @property
    def subject(self) -> str:
        if self.kind == "codegen":
            return f"Inductor's {self.name}"
        return _SUBJECTS[self.kind].format(as_code(self.name))

    def __str__(self) -> str:
        """Says only what was seen."""
        _, in_torch, path = self.location.replace("\\", "/").rpartition("/torch/")
        place = f"torch/{path}" if in_torch else path.rpartition("/")[2]
        step = f"{self.subject} ({as_code(place)})" if place else self.subject
        if self.kind == "codegen" and self.raised:
            hidden = f" Turning off {self.hidden_by} hides it." if self.hidden_by else ""
            return f"The exception was raised inside {step}.{hidden}"
        if not self.is_fixed_without:
            return f"The exception was raised inside {step}. Turning it off does not fix the graph."
        if self.raised:
            return f"The exception was raised inside {step}. With that alone off, the graph passes."
        may_hide = self.kind in ("lowering", "decomposition")
        return f"The graph passes when {step} alone is turned off.{_MAY_HIDE if may_hide else ''}"


@dataclass(frozen=True)
class ListingLine:
    text: str
    nodes: tuple[str, ...] = ()  # of the case, that it came from
    error: str = ""  # what the C++ compiler said about it


@dataclass(frozen=True)
class Listing:
    """A graph or generated code. "before" and "after" are the graphs around the culprit."""

    role: Role
    lines: tuple[ListingLine, ...]

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def difference(old: Listing, new: Listing) -> str:
    lines = difflib.unified_diff(old.text.split("\n"), new.text.split("\n"), n=4, lineterm="")
    return "\n".join("..." if line.startswith("@@") else line for line in list(lines)[3:])
