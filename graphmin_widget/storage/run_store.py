"""Keeps a search's state and its run folder in step: an event is saved before it takes effect."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

from graphmin_widget.case.values import blobs_in
from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Totals
from graphmin_widget.history.state import Event, Reached, State, Tried
from graphmin_widget.repro.writer import ReproWriter
from graphmin_widget.storage import records
from graphmin_widget.storage.decoding import Decoder
from graphmin_widget.storage.encoding import Encoder
from graphmin_widget.storage.journal import Journal, Record
from graphmin_widget.storage.run_folder import RunFolder
from graphmin_widget.storage.trust import Permit
from graphmin_widget.system.blobs import Blob
from graphmin_widget.system.gc_pause import collector_paused


class FolderWasDeleted(GraphminError):
    """It has been written again, but the last query may have missed its tensors."""


class Ledger:
    writer: ReproWriter  # set before the first event is saved

    def __init__(self, folder: RunFolder, permit: Permit) -> None:
        self.state, self.totals, self.folder, self.permit = State(), Totals(), folder, permit
        self.exists = False  # on disk
        self._journal = Journal(folder.journal)
        self._decode = Decoder(folder.tensors, permit.trust, permit.backend, records.STRUCTURES)
        permit.unopened = self._decode.unopened
        self._unsaved: list[Event] = []  # looking at someone's files makes no folder
        self._events: list[Event] = []  # those in the journal
        # A mapped file outlives its name, and costs no memory.
        self._mapped: dict[str, torch.UntypedStorage] = {}
        self._lock = threading.RLock()

    def catch_up(self) -> bool:
        """Takes in what other writers have added. True if there was anything."""
        with self._lock:
            return self.exists and not self.folder.is_claimed and self._read()

    def claim(self, device: str) -> None:
        """Becomes the folder's one writer."""
        with self._lock, saving(self.folder.path):
            if not self.exists:
                self.folder.begin(device)
                self.exists = True
            elif not self.folder.is_claimed:
                self.folder.claim()
                try:
                    self._read()
                except BaseException:
                    self.folder.release()
                    raise
                self._hold(filter(self.permit.tensors.is_whole, self._kept_blobs()))

    def mend(self, device: str) -> bool:
        """Writes the run again if its folder has been deleted. True if so."""
        with self._lock, saving(self.folder.path):
            if not (self.exists and self._events) or self.folder.journal.exists():
                return False
            self.folder.release()
            self.folder.begin(device)
            for storage in self._mapped.values():
                Blob.of(storage, self.folder.tensors).save(self.folder.tensors)
            self._journal, state = Journal(self.folder.journal), State()
            try:
                for event in self._events:
                    self._write(event, state)
                    state.apply(event)
            except BaseException:
                self.folder.journal.unlink(missing_ok=True)  # so that it is tried again
                raise
            return True

    def commit(self, event: Event) -> None:
        with self._lock, saving(self.folder.path):
            if not self.exists:
                self._unsaved.append(event)
            elif self.folder.is_claimed:
                if self._events and self.mend(self.state.current.case.settings.device):
                    raise FolderWasDeleted(
                        f"{self.folder.path} was deleted, and has been written again. Try again."
                    )
                while self._unsaved:
                    self._save(self._unsaved[0])
                    del self._unsaved[0]
                self._save(event)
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
            self.exists = False

    def sweep(self) -> None:
        """Keeps the tensors of checkpoints, and of the attempts that can still be chased."""
        if not self.permit.unopened:  # or some are held where they cannot be seen
            self.folder.keep_only({blob.key for blob in self._kept_blobs()})

    def _kept_blobs(self) -> Iterable[Blob]:
        held = [point.case.values for point in self.state.checkpoints]
        held += [[a.edit.values] for a in self.state.attempts if a.verdict == "other"]
        return blobs_in(held)

    def _hold(self, blobs: Iterable[Blob]) -> None:
        for blob in blobs:
            if isinstance(blob.content, Path) and blob.key not in self._mapped:
                self._mapped[blob.key] = blob.storage()

    @collector_paused()
    def _read(self) -> bool:
        return bool(self._journal.read_new(self._replay))

    def _replay(self, record: Record) -> None:
        totals = int(record.pop("queries")), float(record.pop("seconds"))
        event = records.event_in(record, self.state, self._decode)
        self.permit.notice(event)
        self._events.append(event)
        self.state.apply(event)
        self.totals.queries, self.totals.seconds = totals

    def _save(self, event: Event) -> None:
        self._write(event, self.state)
        self._events.append(event)

    @collector_paused()
    def _write(self, event: Event, state: State) -> None:
        """The record goes last, so all that it refers to is there whenever it is."""
        encode = Encoder(records.STRUCTURES)
        record = records.record_of(event, encode)
        if not isinstance(event, Tried) or event.attempt.verdict in ("same", "other"):
            for blob in encode.blobs:
                blob.save(self.folder.tensors)
            self._hold(encode.blobs)
            self.permit.tensors.vouch_for(encode.blobs)
        if isinstance(event, Reached | Tried):
            self._save_script(event, state)
        totals = {"queries": self.totals.queries, "seconds": round(self.totals.seconds, 3)}
        self._journal.append(record | totals)

    def _save_script(self, event: Reached | Tried, state: State) -> None:
        point, folder = event.checkpoint, self.folder
        if not (point and point.confirmed):
            return
        if isinstance(event, Tried) and event.attempt.accepted:
            path = folder.checkpoint(1 + sum(a.accepted for a in state.attempts), point.size.nodes)
        elif not any(earlier.confirmed for earlier in state.checkpoints):
            path = folder.original
        else:
            return
        self.writer.save_checkpoint(path, point.case, point.failure, folder.tensors)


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
