"""Checks a run's tensor files against the hashes that name them, hashing each only once."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from graphmin_widget.system.blobs import Blob

_Stamp = tuple[int, int, int]


class TensorAudit:
    def __init__(self) -> None:
        self._good: dict[Blob, _Stamp | None] = {}  # each file's size and times when verified

    def mark_verified(self, blobs: Iterable[Blob]) -> None:
        """Skips hashing for files that this run has just written."""
        for blob in blobs:
            if isinstance(blob.content, Path) and blob not in self._good:
                self._good[blob] = _stamp(blob)

    def require(self, blobs: Iterable[Blob]) -> None:
        """Raises if the file of one of the blobs is missing or damaged."""
        for blob in blobs:
            if isinstance(blob.content, bytes):
                continue
            stamp = _stamp(blob)
            if not stamp or self._good.get(blob) != stamp:
                if not blob.is_whole:
                    raise blob.damage()
                self._good[blob] = stamp

    def require_unchanged(self) -> None:
        """Raises if a verified file was damaged since. Unused files may have been deleted."""
        self.require(b for b, then in list(self._good.items()) if _stamp(b) not in (then, None))


def _stamp(blob: Blob) -> _Stamp | None:
    assert isinstance(blob.content, Path)
    with contextlib.suppress(OSError):
        status = blob.content.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
