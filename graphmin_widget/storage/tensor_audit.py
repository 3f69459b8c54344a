"""Sees that a run's tensor files hold what their names say, and hashes each only once."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from graphmin_widget.system.blobs import Blob

_Stamp = tuple[int, int, int]


class TensorAudit:
    def __init__(self) -> None:
        self._good: dict[Blob, _Stamp | None] = {}  # with how each file looked when it was good

    def vouch_for(self, blobs: Iterable[Blob]) -> None:
        """For files that this run has just written."""
        for blob in blobs:
            if isinstance(blob.content, Path) and blob not in self._good:
                self._good[blob] = _stamp(blob)

    def is_whole(self, blob: Blob) -> bool:
        if isinstance(blob.content, bytes):
            return True
        stamp = _stamp(blob)
        if not stamp or self._good.get(blob) != stamp:
            if not blob.is_whole:
                return False
            self._good[blob] = stamp
        return True

    def require(self, blobs: Iterable[Blob]) -> None:
        for blob in blobs:
            if not self.is_whole(blob):
                raise blob.damage()

    def require_unchanged(self) -> None:
        """A file that is gone was swept, or is about to be written again with its whole folder."""
        self.require(b for b, then in list(self._good.items()) if _stamp(b) not in (then, None))


def _stamp(blob: Blob) -> _Stamp | None:
    assert isinstance(blob.content, Path)
    with contextlib.suppress(OSError):
        status = blob.content.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
