"""Keeps a search's state and its run folder in step: an event is saved before it takes effect."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from graphmin_widget.case.values import blobs_in
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Checkpoint, Totals
from graphmin_widget.history.state import Event, Reached, State, Tried
from graphmin_widget.storage import records
from graphmin_widget.storage.decoding import Decoder
from graphmin_widget.storage.encoding import Encoder
from graphmin_widget.storage.journal import Journal, Record
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.trust import Trust
from graphmin_widget.system.gc_pause import collector_paused


class RunStore:
    """Holds a run's state. `append` is the only way to change it."""

    def __init__(self, folder: RunFolder, trust: Trust | None = None) -> None:
        self.state, self.totals, self.folder = State(), Totals(), folder
        self.trust = trust or Trust()
        self.exists = False  # on disk
        # Writes a checkpoint's script. The store decides only where and when.
        self.write_script: Callable[[Path, Checkpoint], None] = lambda path, point: None
        self._journal = Journal(folder.journal)
        self._decode = Decoder(folder.tensors, self.trust.backend)
        self.trust.unopened = self._decode.unopened
        self._unsaved: list[Event] = []  # only viewing imported files creates no folder
        self._has_foreign_records = False  # later records build on those, so none is signed
        self._lock = threading.RLock()

    @staticmethod
    def opened(folder: RunFolder, trust: Trust) -> "RunStore":
        store = RunStore(folder, trust)
        store.exists = True
        store.catch_up()
        return store

    def catch_up(self) -> bool:
        """Reads what other writers have added. Returns True if there was anything."""
        with self._lock:
            return self.exists and not self.folder.is_claimed and self._read()

    def claim(self, device: str) -> bool:
        """Becomes the folder's one writer. Returns False if it was that already."""
        with self._lock, saving(self.folder.path):
            if not self.exists:
                self.folder.begin(device)
                self.exists = True
                return True
            self._require_journal()
            if self.folder.is_claimed:
                return False
            self.folder.claim()
            try:
                self._read()
                self.folder.write_header(self.folder.environment())
            except BaseException:
                self.folder.release()
                raise
            return True

    def append(self, event: Event) -> None:
        """Saves the event, and only then applies it to the state."""
        with self._lock, saving(self.folder.path):
            if not self.exists:
                self._unsaved.append(event)
            elif self.folder.is_claimed:
                self._require_journal()
                while self._unsaved:
                    self._write(self._unsaved[0])
                    del self._unsaved[0]
                self._write(event)
            else:
                raise GraphminError("The run was closed meanwhile. Ask again to go on with it.")
            self.state.apply(event)

    def release(self) -> None:
        with self._lock:
            self.drop_if_empty()
            self.folder.release()

    def drop_if_empty(self) -> None:
        if self.exists and self._journal.is_empty:
            self.folder.abandon()
            self.exists = not self.folder.is_empty

    def delete_unused_tensors(self) -> None:
        """Keeps the tensors of checkpoints, and of the attempts that can still be chased."""
        if self.trust.unopened:  # objects that were not loaded may refer to tensors
            return
        held = [point.case.values for point in self.state.checkpoints]
        held += [[a.edit.values] for a in self.state.attempts if a.verdict == "other"]
        self.folder.keep_only({blob.key for blob in blobs_in(held)})

    def _require_journal(self) -> None:
        if not self.folder.journal.exists():
            raise GraphminError(
                f"{self.folder.path} was deleted while the run was open, so it cannot go on. "
                "Restore the folder, or start a new run."
            )

    @collector_paused()
    def _read(self) -> bool:
        return bool(self._journal.read_new(self._replay))

    def _replay(self, record: Record, is_signed: bool) -> None:
        self._has_foreign_records |= not is_signed
        self._decode.trusts = self.trust.is_given or not self._has_foreign_records
        totals = int(record.pop("queries")), float(record.pop("seconds"))
        event = records.event_in(record, self.state, self._decode)
        self.trust.notice(event, self._decode.trusts)
        self.state.apply(event)
        self.totals.queries, self.totals.seconds = totals

    @collector_paused()
    def _write(self, event: Event) -> None:
        """The record goes last, so that everything it refers to is on disk before it is."""
        encode = Encoder()
        record = records.record_of(event, encode)
        if not isinstance(event, Tried) or event.attempt.verdict in ("same", "other"):
            for blob in encode.blobs:
                blob.save(self.folder.tensors)
            self.trust.tensors.mark_verified(encode.blobs)
        if isinstance(event, Reached | Tried):
            self._save_script(event)
        totals = {"queries": self.totals.queries, "seconds": round(self.totals.seconds, 3)}
        self._journal.append(record | totals, not self._has_foreign_records)

    def _save_script(self, event: Reached | Tried) -> None:
        point, state = event.checkpoint, self.state
        if not (point and point.confirmed):
            return
        attempts = [*state.attempts, event.attempt] if isinstance(event, Tried) else []
        if path := self.folder.checkpoint_script(point, attempts):
            self.write_script(path, point)
        elif not any(earlier.confirmed for earlier in state.checkpoints):
            self.write_script(self.folder.original, point)


@contextlib.contextmanager
def saving(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = (
            "What was saved is good. Fix that and go on, or go on elsewhere with "
            f"load({str(folder)!r}, run_dir=another_folder)."
        )
        with contextlib.suppress(OSError):  # the journal may be what cannot be read
            if not RunFolder(folder).has_records:
                advice = "Nothing was saved yet. Fix that and start again, or pass another run_dir."
        what = error.filename or f"the run to {folder}"
        raise GraphminError(f"Cannot write {what}: {error.strerror or error}. {advice}") from None
