"""The bytes of tensor storages, named by their hash.

Small ones are held in memory. Large ones are files that each reader maps copy-on-write, so all
processes share one copy of the weights and none of them can spoil it.
"""

import contextlib
import ctypes
import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from graphmin_widget.errors import GraphminError
from graphmin_widget.system.atomic_write import write_whole

LARGEST_IN_MEMORY = 64 * 1024
KEY_LENGTH = 24


@dataclass(frozen=True)
class Blob:
    key: str
    nbytes: int
    content: bytes | Path = field(compare=False, repr=False)

    @staticmethod
    def of(storage: torch.UntypedStorage, folder: Path | None) -> "Blob":
        storage = storage.cpu()
        view = _view(storage)
        if folder is None or len(view) <= LARGEST_IN_MEMORY:
            return Blob.holding(bytes(view))
        key = _key_of(view)
        if not (blob := Blob(key, len(view), folder / key)).is_whole:
            write_whole(folder / key, view)
        return blob

    @staticmethod
    def holding(content: bytes) -> "Blob":
        return Blob(_key_of(content), len(content), content)

    @property
    def is_whole(self) -> bool:
        """Reads the whole file, to compare it with the hash that names it."""
        if isinstance(self.content, bytes):
            return True
        with contextlib.suppress(OSError):
            return _has_size(self.content, self.nbytes) and key_of_file(self.content) == self.key
        return False

    def damage(self) -> GraphminError:
        """Returns the error to raise for a missing or damaged file."""
        assert isinstance(self.content, Path)
        what = "is missing or cut short"
        if _has_size(self.content, self.nbytes):
            what = "is damaged: its content does not match the hash that names it"
        return GraphminError(
            f"{self.content} {what}. "
            "Copy the whole run folder again, or start again from the model."
        )

    def storage(self) -> torch.UntypedStorage:
        """A storage that the caller may change."""
        if isinstance(self.content, Path):
            # Viewing reads small blobs, so hash them here. Large ones are hashed before a run.
            if self.nbytes <= LARGEST_IN_MEMORY and not self.is_whole:
                raise self.damage()
            mapped = torch.from_file(
                str(self.content), False, self.nbytes, dtype=torch.uint8, device="cpu"
            )
            return mapped.untyped_storage()
        storage = torch.UntypedStorage(self.nbytes, device="cpu")
        ctypes.memmove(storage.data_ptr(), self.content, self.nbytes)
        return storage

    def save(self, folder: Path) -> "Blob":
        """Saves the blob in `folder`. Returns a file-backed blob if it is large."""
        file = folder / self.key
        saved = replace(self, content=file)
        if not (file.exists() if self.content == file else saved.is_whole):
            with contextlib.suppress(OSError):  # a record and its runs share large files
                if isinstance(self.content, Path) and self.nbytes > LARGEST_IN_MEMORY:
                    file.hardlink_to(self.content)
                    return saved
            storage = self.storage()
            write_whole(file, _view(storage))
        return saved if self.nbytes > LARGEST_IN_MEMORY else self


def key_of_file(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:KEY_LENGTH]


def _key_of(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:KEY_LENGTH]


def _view(storage: torch.UntypedStorage) -> memoryview:
    return memoryview((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr()))


def _has_size(file: Path, nbytes: int) -> bool:
    return file.is_file() and file.stat().st_size == nbytes
