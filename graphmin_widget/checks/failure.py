"""What went wrong in one run."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from graphmin_widget.checks import device_faults
from graphmin_widget.names import CheckName

Kind = Literal[CheckName, "custom"]
Verdict = Literal["same", "passes", "other", "invalid"]
# When it happened, in order. "compile" covers everything before code generation, and "run"
# includes building the generated code.
Period = Literal["eager", "compile", "codegen", "run"]
PERIODS: tuple[Period, ...] = get_args(Period)
LONGEST_TEXT = 100_000
# UTF-8 has no lone surrogates, and a NUL ends the text for many programs.
UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
_ESCAPED = re.compile(r"\\x00|\\ud[89a-f][0-9a-f]{2}")


@dataclass(frozen=True)
class Difference:
    """Where a wrong or non-finite value was seen, and the tolerances that it exceeds."""

    place: Literal["output", "input", "gradient"]
    name: str
    rtol: float = 0.0
    atol: float = 0.0
    examples: tuple[tuple[str, str, str], ...] = ()  # index, expected, actual
    # For each patch of the tensor, its largest error over `largest_error`. If that is 0, it is
    # the share of the patch's elements that are wrong.
    picture: tuple[tuple[float, ...], ...] = ()
    largest_error: float = 0.0
    aspect: str = ""  # what differs, if not the values: "requires_grad", "aliasing" or "strides"
    other: str = ""  # the tensor that it should share memory with, or should not


@dataclass(frozen=True)
class Failure:
    kind: Kind
    text: str
    title: str
    identity: tuple[str, ...] = ()  # equal for the same failure, however the message changes
    suspects: tuple[str, ...] = ()  # nodes that it points at, likeliest first
    during: Period = "run"
    headline: str = ""  # words that a script's output must contain to count as reproducing it
    difference: Difference | None = None
    optimized_graph: str | None = None

    def __post_init__(self) -> None:
        # Escaping here covers failures from workers, saved runs and logs alike.
        for name in ("text", "title", "optimized_graph"):
            if text := getattr(self, name):
                object.__setattr__(self, name, writable(text))

    @property
    def message(self) -> str:
        """The text without its traceback."""
        return self.text.partition("\n\nTraceback (most recent call last)")[0]

    @property
    def is_fatal(self) -> bool:
        """True if the process that shows it is of no use afterwards."""
        return self.kind in ("crash", "hang") or self.identity[:1] == (device_faults.IDENTITY,)

    def is_same_as(self, other: "Failure") -> bool:
        return (self.kind, self.identity) == (other.kind, other.identity)

    def has_same_cause(self, other: "Failure") -> bool:
        """Compares a failure in the user's code with one in a graph. The operators may differ."""
        is_alike = self.headline == other.headline or self.identity[:2] == other.identity[:2]
        return self.kind == other.kind and is_alike

    def resembles(self, other: "Failure") -> bool:
        """A looser comparison for two versions of torch, where the raising line may have moved."""
        return self.is_same_as(other) or (self.kind, self.title) == (other.kind, other.title)

    def __repr__(self) -> str:
        return f"<Failure {self.kind}: {self.title}>"


def writable(text: str) -> str:
    """Escapes the characters that cannot be printed or saved, such as NUL."""
    return UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def skeleton(message: str) -> str:
    """Removes the names, numbers and addresses that change from run to run from a message."""
    message = _ESCAPED.sub(" ", message)  # Python prints a surrogate as its escape
    bare = re.sub(r"['‘\"`][^\n]*?['’\"`]|\[[^\n]*?\]|0x[0-9a-f]+|\b\w*\d\w*", " ", message)  # noqa: RUF001
    return " ".join(re.findall(r"[A-Za-z_]+", bare))


def shortened(text: str, longest: int = LONGEST_TEXT) -> str:
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}\n… {len(text) - 2 * half} characters left out …\n{text[-half:]}"
