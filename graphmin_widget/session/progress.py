"""A snapshot of a run's state, which is immutable so that any thread can read it without a lock."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graphmin_widget.checks.node_errors import NodeError
from graphmin_widget.checks.rate import ALWAYS, Rate
from graphmin_widget.examples import BACKENDS
from graphmin_widget.history.attempts import Checkpoint, Rerun, Trial
from graphmin_widget.history.explanation import Explanation
from graphmin_widget.history.watched import Watched
from graphmin_widget.session.program import Program, ProgramState
from graphmin_widget.storage.pickled_objects import name_of
from graphmin_widget.storage.run_store import RunStore
from graphmin_widget.strategies.strategy import Strategy
from graphmin_widget.workers.executor import Executor


@dataclass(frozen=True)
class Progress:
    activity: str = ""
    running: bool = False
    original: Checkpoint | None = None
    checkpoint: Checkpoint | None = None
    best: Checkpoint | None = None  # the smallest so far, which the script is made from
    pending: Trial | None = None
    preview: Trial | None = None
    pinned: frozenset[str] = frozenset()
    delay: float = 0.0
    queries: int = 0
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    rate: Rate = ALWAYS
    explanation: Explanation | None = None  # of `checkpoint`
    devices: tuple[tuple[str, str], ...] = ()
    device: str = "cpu"
    node_errors: Mapping[int, tuple[NodeError, ...]] = field(default_factory=dict)  # by checkpoint
    done: bool = False
    script: str | None = None
    draft: str = ""  # the path of the script that was written once the calls were minimal
    opened: str = ""  # the path that the run was loaded from
    reopen: str = ""  # the line of Python that opens the saved run
    watching: bool = False  # another process is writing it
    absent_device: str = ""
    reruns: tuple[Rerun, ...] = ()
    watched: Watched | None = None  # the program that the failure was found in
    program: ProgramState | None = None  # if its record is at hand
    own_strategies: tuple[Strategy, ...] = ()  # from the `strategies` keyword


class Publisher:
    """Builds a new `Progress` from the store and the executor, and notifies the listeners."""

    def __init__(
        self,
        store: RunStore,
        executor: Executor,
        own: tuple[Strategy, ...],
        program: Program | None,
    ) -> None:
        self._store, self._executor, self._program = store, executor, program
        self._listeners: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._activity_before_wait = ""
        self.progress = Progress(
            devices=self._devices(), device=executor.device, own_strategies=own
        )
        if executor.cluster:
            executor.cluster.on_wait = self._announce_wait

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        listeners = self._listeners
        listeners.append(listener)
        return lambda: listeners.remove(listener) if listener in listeners else None

    def publish(self, **changes: Any) -> None:
        store, state, device = self._store, self._store.state, self._executor.device
        with self._lock:
            program = self._program.state if self._program else None
            point = state.current if state.checkpoints else None
            notes = state.notes + store.folder.notes + self._executor.notes
            # This machine's devices never change, and a cluster's come and go.
            devices = self._devices() if self._executor.cluster else self.progress.devices
            is_present = device == "meta" or any(device == name for name, _ in devices)
            self.progress = replace(
                self.progress,
                original=point.first_with_this_failure() if point else None,
                checkpoint=point,
                best=state.best if point else None,
                reopen=_reopening(store.folder.path, point, bool(program))
                if point and store.exists
                else "",
                queries=store.totals.queries,
                seconds=store.totals.seconds,
                pinned=state.pinned,
                notes=(*notes, str(state.rate)) if state.rate.is_flaky else notes,
                rate=state.rate,
                explanation=state.explanations.get(point) if point else None,
                node_errors=state.node_errors,
                done=state.done,
                watched=state.watched or (program.watched if program else None),
                program=program,
                script=(self.progress.script or self._saved_script()) if state.done else None,
                devices=devices,
                device=device,
                absent_device="" if is_present else device,
                **changes,
            )
        for listener in list(self._listeners):
            listener()

    def announce(self, activity: str) -> None:
        self.publish(activity=activity)

    def _announce_wait(self, activity: str) -> None:
        """An empty `activity` ends the wait."""
        if activity:
            self._activity_before_wait = self.progress.activity
        self.announce(activity or self._activity_before_wait)

    def _devices(self) -> tuple[tuple[str, str], ...]:
        site, device = self._executor.site, self._executor.device
        offered = dict(site.offered())
        if site.full_name(device):
            offered.setdefault(device, device)
        return tuple(offered.items())

    def _saved_script(self) -> str | None:
        with contextlib.suppress(OSError):
            return self._store.folder.repro.read_text(encoding="utf-8", errors="replace")
        return None


def _reopening(folder: Path, point: Checkpoint, has_record: bool) -> str:
    """A run does not store the user's own functions, so the line names them."""
    backend, conditions = point.case.settings.backend, point.conditions
    own = {
        "backend": name_of(backend) if callable(backend) else "",
        "check": conditions.predicate if conditions else "",
        "setup": conditions.setup if conditions else "",
    }
    if has_record or backend in BACKENDS.values():
        del own["backend"]
    keywords = (
        f"{key}={name if name.isidentifier() else '...'}" for key, name in own.items() if name
    )
    return f"gw.debug({', '.join([repr(str(folder)), *keywords])})"
