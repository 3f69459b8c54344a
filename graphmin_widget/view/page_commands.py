"""The types of everything that the browser sends to Python.

The page sends either `{"command": {"name": "pin", "names": ["relu"]}}` or `{"ask": "attempt/7"}`.
Run `make types` after changing this file, to update js/src/messages.ts.
"""

import reprlib
from typing import Annotated

import msgspec

from graphmin_widget.errors import GraphminError

Index = Annotated[int, msgspec.Meta(ge=0)]


class _Command(msgspec.Struct, frozen=True, tag_field="name", forbid_unknown_fields=True):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)


class Step(_Command, frozen=True, tag="step"):
    """Try one candidate."""


class Preview(_Command, frozen=True, tag="preview"):
    """Show the next candidate without running it."""


class AskQuizQuestion(_Command, frozen=True, tag="ask"):
    """Preview the next candidate for the quiz, or finish the search if there is none."""


class Run(_Command, frozen=True, tag="run"):
    until_success: bool = False


class Pause(_Command, frozen=True, tag="pause"):
    pass


class Undo(_Command, frozen=True, tag="undo"):
    pass


class CompareDevices(_Command, frozen=True, tag="compare_devices"):
    pass


class TryRemoving(_Command, frozen=True, tag="try_removing"):
    names: list[str]


class TryKeeping(_Command, frozen=True, tag="try_keeping"):
    names: list[str]


class Pin(_Command, frozen=True, tag="pin"):
    names: list[str]


class Unpin(_Command, frozen=True, tag="unpin"):
    names: list[str]


class Explain(_Command, frozen=True, tag="explain"):
    report: bool = False  # whether to write a bug report too


class SetDelay(_Command, frozen=True, tag="set_delay"):
    seconds: float


class ContinueFrom(_Command, frozen=True, tag="continue_from"):
    number: Index


class RerunCheckpoints(_Command, frozen=True, tag="rerun"):
    numbers: list[Index] | None = None  # None re-runs all of them
    device: str | None = None  # None is the search's device


class Chase(_Command, frozen=True, tag="chase"):
    """Shrink for the failure of the attempt at this position in the history."""

    index: Index


class Choose(_Command, frozen=True, tag="choose"):
    strategy: str | None
    granularity: int | None


class MoveTo(_Command, frozen=True, tag="move_to"):
    device: str


class Locate(_Command, frozen=True, tag="locate"):
    """Compare each value of this checkpoint with eager mode."""

    number: Index


class Stop(_Command, frozen=True, tag="stop"):
    """End the program that is being watched."""


class Shrink(_Command, frozen=True, tag="shrink"):
    finding: Index


Command = (
    Step
    | Preview
    | AskQuizQuestion
    | Run
    | Pause
    | Undo
    | CompareDevices
    | TryRemoving
    | TryKeeping
    | Pin
    | Unpin
    | Explain
    | SetDelay
    | ContinueFrom
    | RerunCheckpoints
    | Chase
    | Choose
    | MoveTo
    | Locate
    | Stop
    | Shrink
)


class PageMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One message from the page. Exactly one field is set."""

    command: Command | None = None
    ask: str | None = None  # the key of the data that the page wants

    def __post_init__(self) -> None:
        if (self.command is None) == (self.ask is None):
            raise ValueError("Expected either `command` or `ask`")


def read_message(data: object) -> PageMessage:
    """Validates a message from the page. Raises GraphminError if it is malformed."""
    try:
        return msgspec.convert(data, PageMessage)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise GraphminError(
            f"The widget ignored an invalid message from the page, {reprlib.repr(data)}: {error}. "
            "If you have upgraded graphmin-widget, restart the kernel and reload the page."
        ) from error
