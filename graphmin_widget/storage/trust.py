"""Checks that an opened run is safe and complete enough to run. Viewing needs no check."""

from dataclasses import replace

from graphmin_widget.case.case import Case
from graphmin_widget.case.settings import Backend
from graphmin_widget.case.values import blobs_in
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.state import Event, Reached, Tried
from graphmin_widget.storage import allowlist
from graphmin_widget.storage.pickled_objects import Absent
from graphmin_widget.storage.tensor_audit import TensorAudit


class Trust:
    def __init__(self, is_given: bool = False, backend: Backend = None) -> None:
        self.is_given, self.backend = is_given, backend
        self.missing: dict[str, str] = {}  # keywords to pass again, with what they were
        self.unopened: dict[str, str] = {}
        self.tensors = TensorAudit()
        self._unchecked: list[tuple[Reached | Tried, bool]] = []

    def notice(self, event: Event, is_trusted: bool) -> None:
        """Queues an event that was read from a file, to be checked before anything runs."""
        if isinstance(event, Reached | Tried):
            self._unchecked.append((event, is_trusted))
            backend = event.checkpoint and event.checkpoint.case.settings.backend
            if isinstance(backend, Absent):
                self.missing["backend"] = backend.__name__

    def require_safe(self) -> None:
        """Raises unless the run's graphs and tensors are safe to load and run."""
        for name, reason in self.unopened.items():
            if reason:
                raise GraphminError(
                    f"The run holds your own {name}, which cannot be loaded: {reason}. Make it "
                    "importable and load the run again, or start again from the model."
                )
            raise needs_trust(f"it holds the object {name}, and opening that can run any code")
        while self._unchecked:
            event, is_trusted = self._unchecked[-1]
            if case := _case_in(event):
                self._check(case, is_trusted)
            self._unchecked.pop()
        self.tensors.require_unchanged()

    def require_runnable(self) -> None:
        if self.missing:
            wanted = " and ".join(f"{key}={name}" for key, name in self.missing.items())
            raise GraphminError(
                f"This run used your own {' and '.join(self.missing)}, which a run does not store. "
                f"To go on, load it again with {wanted}."
            )
        self.require_safe()

    def _check(self, case: Case, is_trusted: bool) -> None:
        if callable(case.settings.backend):  # the caller's own, or a stand-in
            case = replace(case, settings=replace(case.settings, backend="eager"))
        if not is_trusted and (objections := allowlist.objections(case)):
            raise needs_trust(f"it is more than tensor operators ({objections[0].rstrip('.')})")
        self.tensors.require(blobs_in(case.values))


def _case_in(event: Reached | Tried) -> Case | None:
    if event.checkpoint:
        return event.checkpoint.case
    if isinstance(event, Tried) and event.attempt.verdict == "other":  # it can be chased
        return event.attempt.candidate()
    return None


def needs_trust(reason: str) -> GraphminError:
    return GraphminError(
        f"This run was not saved by you on this machine, and {reason}. It can be viewed, but not "
        "run. If you know where it came from, load it with trust=True."
    )
