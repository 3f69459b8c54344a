"""What was checked while a user's program ran, and where it went wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Moment:
    """A place in the program's run."""

    call: int  # compiled calls are numbered from 1
    function: str
    in_backward: bool = False

    def __str__(self) -> str:
        part = "the backward pass of " if self.in_backward else ""
        return f"{part}call {self.call} ({self.function})"


@dataclass(frozen=True)
class Watched:
    calls: int
    graphs: int
    forward_runs: int  # that were compared with eager mode
    backward_runs: int
    # The largest relative difference from eager mode, up to 1, in each group of `calls_per_error`
    # calls. It is None where nothing was compared.
    errors: tuple[float | None, ...] = ()
    calls_per_error: int = 1
    unchecked: tuple[str, ...] = ()
    rounding: str = ""  # the differences that were put down to rounding
    failed_at: Moment | None = None
