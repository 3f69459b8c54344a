"""The record of one process: its events, its coverage and its heartbeat, in a folder of its own."""

import contextlib
import json
import os
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from graphmin_widget.capturing.call import Call
from graphmin_widget.capturing.packed_call import PackedCall
from graphmin_widget.capturing.user_call import UserCall
from graphmin_widget.errors import GraphminError
from graphmin_widget.record.coverage import Coverage
from graphmin_widget.record.events import EVENTS, Called, Event, Sealed, Started
from graphmin_widget.storage import field_types
from graphmin_widget.storage.decoding import Decoder
from graphmin_widget.storage.encoding import Encoder
from graphmin_widget.storage.format import FORMAT
from graphmin_widget.storage.journal import Journal, Record
from graphmin_widget.storage.migrations import migrated
from graphmin_widget.storage.trust import needs_trust
from graphmin_widget.system.atomic_write import write_whole
from graphmin_widget.system.heartbeat import Beat, Heartbeat

Kind = TypeVar("Kind")
_SECONDS_BETWEEN_SAVES = 0.25


class ProcessRecord:
    def __init__(self, folder: Path, is_trusted: bool = False) -> None:
        self.folder, self.tensors = folder, folder.parent / "tensors"
        self.events: list[Event] = []
        self.coverage, self.beat = Coverage(), Beat()
        self._journal, self._is_trusted = Journal(folder / "journal.jsonl"), is_trusted
        self._is_signed = True

    @property
    def started(self) -> Started:
        return self.last(Started) or Started(0)

    @property
    def is_trusted(self) -> bool:
        return self._is_trusted or self._is_signed

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind: type[Kind]) -> Kind | None:
        return next((e for e in reversed(self.events) if isinstance(e, kind)), None)

    def refresh(self) -> None:
        """Reads what the process has added."""
        with contextlib.suppress(FileNotFoundError):
            self._journal.read_new(self._take)
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads((self.folder / "coverage.json").read_bytes())
            self.coverage = field_types.checked(Coverage, saved)
        with contextlib.suppress(OSError, ValueError):
            own, (self.beat, counts) = self.coverage, Heartbeat.read(self.folder / "heartbeat")
            own.calls, own.uncompiled_calls, own.forward_runs, own.backward_runs = counts

    def _take(self, record: Record, is_signed: bool) -> None:
        parts, decode = migrated(record), Decoder(self.tensors, None)
        self._is_signed &= is_signed
        kind, sealed = EVENTS[parts.pop("event")], parts.pop("sealed")
        fields = {name: decode(part) for name, part in parts.items()}
        for name, part in sealed.items():
            fields[name] = Sealed(partial(self._opened, part, kind is Called, is_signed))
        self.events.append(field_types.checked(kind, fields))

    def _opened(self, part: Any, is_call: bool, is_signed: bool) -> Any:
        if not (is_signed or self._is_trusted):
            raise needs_trust("it holds the code of the program that it watched")
        decode = Decoder(self.tensors, None)
        decode.trusts = True
        value = decode(part)
        for name, reason in decode.unopened.items():
            raise Unreadable(f"it needs your own {name}, which cannot be loaded ({reason})")
        if not is_call:
            return value
        settings, content, tensors, later = value
        call = Call(None, (), {}, settings, later=later)
        return UserCall(call, PackedCall(content, tensors, settings), may_run_here=False)


class Unreadable(GraphminError):
    """A part of the record cannot be used in this process. The message completes "because"."""


class ProcessWriter(ProcessRecord):
    """It keeps events in memory until `save` is first called, and then saves each at once."""

    def __init__(self, record: Path, prepare: Callable[[], None] = lambda: None) -> None:
        """`prepare` makes the run folder that `record` is in."""
        super().__init__(record / f"{os.getpid()}-{secrets.token_hex(2)}")
        self.is_saved, self.problem = False, ""
        self._prepare = prepare
        self._heartbeat: Heartbeat | None = None  # until it is saved, no other process can look
        self._lock, self._written, self._last_save = threading.RLock(), 0, 0.0

    def refresh(self) -> None:
        """It is always up to date."""

    def append(self, event: Event) -> None:
        with self._lock:
            self.events.append(event)
            if self.is_saved:
                self.save()

    def save(self) -> None:
        """A full disk must not end the program, so a fault is only noted in `problem`."""
        with self._lock:
            try:
                if not self.is_saved:
                    self._prepare()
                    for folder in (self.folder, self.tensors):
                        folder.mkdir(parents=True, exist_ok=True)
                    self._heartbeat, self.is_saved = Heartbeat(self.folder / "heartbeat"), True
                self.pulse(self.beat)
                coverage = json.dumps(asdict(self.coverage))
                write_whole(self.folder / "coverage.json", coverage.encode())
                for event in self.events[self._written :]:
                    if record := self._encoded(event):
                        self._journal.append(record)
                    self._written += 1
            except (OSError, GraphminError) as error:
                self.problem = f"The record could not be saved ({error})."
            self._last_save = time.monotonic()

    def pulse(self, beat: Beat) -> None:
        self.beat = beat
        if self._heartbeat:
            self._heartbeat.write(beat, self.coverage.counts)

    def save_now_and_then(self, seconds: float = _SECONDS_BETWEEN_SAVES) -> None:
        if self.is_saved and time.monotonic() - self._last_save >= seconds:
            self.save()

    def _encoded(self, event: Event) -> Record | None:
        encode = Encoder(keeps_own_code=True)
        record: Record = {"event": type(event).__name__.lower(), "format": FORMAT, "sealed": {}}
        for name, value in vars(event).items():
            if not isinstance(value, Sealed):
                record[name] = encode(value)
            elif not isinstance(user := value.value, UserCall):
                record["sealed"][name] = encode(value.value)
            elif user.packed:
                packed, settings = user.packed, user.call.settings
                held = settings, packed.content, packed.tensors, user.call.later
                record["sealed"][name] = encode(held)
            else:  # only this process can use it
                return None
        for blob in encode.blobs:
            blob.save(self.tensors)
        return record
