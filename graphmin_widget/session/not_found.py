"""Records what was tried when no failure was found, and builds the error that says so."""

from dataclasses import dataclass
from typing import TypeVar

from graphmin_widget.case.settings import Settings
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure
from graphmin_widget.errors import GraphminError, NothingFails
from graphmin_widget.jobs.query import Query
from graphmin_widget.targets import target_of
from graphmin_widget.targets.exporter import Exporter
from graphmin_widget.targets.running import NotCompared

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Passed:
    """A graph ran with no failure."""

    query: Query
    seconds: float


@dataclass(frozen=True)
class FailedOtherwise:
    """A graph failed in a way that the check does not ask for."""

    failure: Failure


@dataclass(frozen=True)
class Stopped:
    """The user's code did not finish while its graphs were being captured."""

    failure: Failure
    line: str


@dataclass(frozen=True)
class FailedAsAWhole:
    """The compiled model raised or gave another result, though each of its graphs passed."""

    message: str

    def error(self) -> GraphminError:
        return GraphminError(
            "The compiled model fails as a whole, but none of its graphs fails alone. The cause is "
            "in how the Python around them is traced. Pass a smaller part of the model, or look "
            "for side effects and graph breaks with TORCH_LOGS=graph_breaks."
            f"\n\n{self.message}"
        )


@dataclass(frozen=True)
class NotReproduced:
    """The function that we print for a captured graph does not behave as that graph does."""

    reason: str


@dataclass(frozen=True)
class WorkerLacks:
    """A worker could not run a graph at all."""

    reason: str


Tried = (
    Passed | FailedOtherwise | Stopped | FailedAsAWhole | NotReproduced | WorkerLacks | NotCompared
)


@dataclass(frozen=True)
class NotFound:
    tried: tuple[Tried, ...]
    settings: Settings
    check: Check
    caught: Failure | None = None  # the exception that `capture()` caught

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.tried if isinstance(each, kind)]

    @property
    def has_passed(self) -> bool:
        return bool(self.all(Passed))

    @property
    def has_another_failure(self) -> bool:
        return bool(self.all(FailedOtherwise))

    def error(self) -> GraphminError:
        """Returns `NothingFails` only if everything was tested and nothing is known to fail."""
        for unfaithful in self.all(NotReproduced):
            return GraphminError(
                "graphmin could not reproduce your program, so it was not tested. This is a limit "
                "of graphmin, and says nothing about PyTorch or your code. Pass a part of the "
                f"model without the call below, or the model as an fx graph.\n\n{unfaithful.reason}"
            )
        for stopped in self.all(Stopped):
            if not self.caught or stopped.failure.has_same_cause(self.caught):
                return _no_graph(stopped)
        if self.caught and not self.all(WorkerLacks):
            return self._did_not_recur(self.caught)
        for whole in self.all(FailedAsAWhole):
            return whole.error()
        for lack in self.all(WorkerLacks):
            return GraphminError(
                f"This failure can be looked for only in a worker, but {lack.reason}. Define what "
                "is missing in a function, and pass that as setup=."
            )
        for skipped in self.all(NotCompared):
            return GraphminError(
                "The compiled graph runs, but its results could not be checked, because eager mode "
                f"ran out of memory. Pass smaller inputs.\n\n{skipped.reason}"
            )
        return self._nothing_fails()

    def _did_not_recur(self, caught: Failure) -> GraphminError:
        others = [stopped.failure.message for stopped in self.all(Stopped)]
        others += [whole.message for whole in self.all(FailedAsAWhole)]
        instead = f"\n\nRun by itself, the call ends like this:\n\n{others[0]}" if others else ""
        return GraphminError(
            "No graph shows the error that was caught, so there is nothing to shrink. It may "
            "depend on the Python around the graphs, or on state that has changed since. This is "
            f"the error:\n\n{caught.text}{instead}"
        )

    def _nothing_fails(self) -> NothingFails:
        settings, others = self.settings, self.all(FailedOtherwise)
        if not any(isinstance(each, Passed | FailedOtherwise) for each in self.tried):
            return NothingFails(
                "Nothing fails: the call ran, but Dynamo captured no graph, so nothing was "
                "compiled. See what it skips with TORCH_LOGS=graph_breaks, and unset "
                "TORCHDYNAMO_DISABLE."
            )
        if self.check.predicate:
            return NothingFails(
                "Nothing fails: your check returned False for the whole graph. "
                "It must return True for a graph that shows the failure."
            )
        if others:
            other = others[0].failure
            return NothingFails(
                f"Nothing fails in the way that was asked for, but there is another failure: "
                f'{other.title}. Pass check="{other.kind}", with no `match`, to chase it.'
            )
        is_lenient = self.check.rtol is None and self.check.atol is None
        is_exported = isinstance(target_of(settings), Exporter)
        ideas = [
            ("backward=True, if it fails in training", not (settings.backward or is_exported)),
            (
                "dynamic=True, if it fails when a shape changes",
                not (settings.dynamic or is_exported),
            ),
            ("the same dynamic_shapes as the failing export", is_exported),
            ("the same backend, mode, options, device and autocast as the failing call", True),
            ('check="nan", if the result holds NaN or infinity', "nan" not in self.check.kinds),
            ("gw.checks.mismatch(rtol=..., atol=...), for a small difference", is_lenient),
            ("`with gw.capture() as caught:` around the failing code, then gw.debug(caught)", True),
        ]
        backend = getattr(settings.backend, "__name__", settings.backend)
        listed = "".join(f"\n  - {idea}" for idea, applies in ideas if applies)
        return NothingFails(
            f"Nothing fails with backend={backend!r} (looked for: {', '.join(self.check.kinds)}). "
            f"Try:{listed}"
        )


def _no_graph(stopped: Stopped) -> GraphminError:
    in_dynamo = "torch/_dynamo" in stopped.failure.text.replace("\\", "/")
    who = "Dynamo failed" if in_dynamo else "The model failed"
    where = f"\nIt happened at {stopped.line}" if stopped.line else ""
    return GraphminError(
        f"{who} before there was a graph that shows the failure, so there is nothing to shrink."
        f"{where}\nChange that code, or pass the part of the model that comes before or after it."
        f"\n\n{stopped.failure.message}"
    )
