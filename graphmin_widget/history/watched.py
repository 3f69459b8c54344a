"""What was checked while a user's program ran, and what was found in it."""

from collections.abc import Sequence
from dataclasses import dataclass

# These cost only speed. They are listed on every run, and shrunk on request.
ABOUT_SPEED = ("graph_break", "recompile", "fallback")
_MOST_LISTED = 40


@dataclass(frozen=True)
class Moment:
    """A place in the program's run."""

    call: int  # each process numbers its compiled calls from 1
    function: str
    in_backward: bool = False
    nth: int = 0  # among the calls of that function; 0 if unknown
    process: str = ""  # such as "rank 1"
    test: str = ""  # the pytest test that was running

    def __str__(self) -> str:
        part = "the backward pass of " if self.in_backward else ""
        call = f"call {self.call} ({self.function})"
        call = f"the {_ordinal(self.nth)} call of {self.function}" if self.nth else call
        places = [self.test and f"in {self.test}", self.process and f"on {self.process}"]
        return " ".join(filter(None, [part + call, *places]))


@dataclass(frozen=True)
class Finding:
    """One thing that was found in a program, however often it happened.

        for finding in caught.findings:
            print(finding.kind, finding.title, finding.location, finding.count)

    `kind` is a kind of failure, or "graph_break", "recompile" or "fallback".
    """

    kind: str
    title: str
    location: str  # the user's file and line
    count: int
    moment: Moment  # when it first happened
    reason: str = ""  # the error's text, or Dynamo's explanation
    lines: tuple[tuple[int, str], ...] = ()  # the user's, around `location`, with their numbers
    processes: tuple[str, ...] = ()  # that it happened in, if the program has several

    @property
    def line(self) -> int:
        number = self.location.replace(" ", ":").rpartition(":")[2]
        return int(number) if number.isdecimal() else 0

    def __repr__(self) -> str:
        return f"<Finding {self.kind} x{self.count} at {self.location}: {self.title}>"


@dataclass(frozen=True)
class Watched:
    calls: int
    graphs: int
    forward_runs: int  # whose results were all compared with eager mode
    backward_runs: int
    # The largest relative difference from eager mode, up to 1, in each group of `calls_per_error`
    # calls. It is None where nothing was compared.
    errors: tuple[float | None, ...] = ()
    calls_per_error: int = 1
    unchecked: tuple[str, ...] = ()
    rounding: str = ""  # the differences that were put down to rounding
    failed_at: Moment | None = None  # of the failure that is being shrunk
    findings: tuple[Finding, ...] = ()
    shrunk: int = 0  # the number of that finding, from 1
    uncompiled_calls: int = 0  # that ran no graph
    unchecked_calls: int = 0  # with a forward run that was not compared
    exports: int = 0  # they count as calls too
    processes: int = 1


def listing(findings: Sequence[Finding], ending: str) -> str:
    """The findings as numbered text, or "" if there are none."""
    lines = []
    for number, finding in enumerate(findings[:_MOST_LISTED], 1):
        places = f", on {' and '.join(finding.processes)}" if finding.processes else ""
        lines.append(f"  {number}. {finding.title} ({counted(finding.count, 'time')}{places})")
        if finding.location:
            code = dict(finding.lines).get(finding.line, "").strip()
            lines.append(f"     {finding.location}  {code}".rstrip())
    if more := len(findings[_MOST_LISTED:]):
        lines.append(f"  and {more} more")
    return "\n".join(["Findings:", *lines, ending]).rstrip() if lines else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def _ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10 if number // 10 % 10 != 1 else 0, "th")
    return f"{number:,}{ending}"
