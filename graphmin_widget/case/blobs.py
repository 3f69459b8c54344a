"""The bytes of tensor storages, named by their hash.

Small ones are held in memory. Large ones are files that each reader maps copy-on-write, so all
processes share one copy of the weights and none of them can spoil it.
"""

import ctypes
import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from graphmin_widget.case.atomic import write_whole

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
        key = hashlib.sha256(view).hexdigest()[:KEY_LENGTH]
        if folder is None or len(view) <= LARGEST_IN_MEMORY:
            return Blob(key, len(view), bytes(view))
        return Blob(key, len(view), _write(folder / key, view))

    @property
    def is_whole(self) -> bool:
        file = self.content
        return isinstance(file, bytes) or (file.is_file() and file.stat().st_size == self.nbytes)

    def storage(self) -> torch.UntypedStorage:
        """A storage that the caller may change."""
        if isinstance(self.content, Path):
            mapped = torch.from_file(
                str(self.content), False, self.nbytes, dtype=torch.uint8, device="cpu"
            )
            return mapped.untyped_storage()
        storage = torch.UntypedStorage(self.nbytes, device="cpu")
        ctypes.memmove(storage.data_ptr(), self.content, self.nbytes)
        return storage

    def save(self, folder: Path) -> "Blob":
        """Gives the same bytes, mapped from `folder` if they are many."""
        if not (folder / self.key).exists():
            storage = self.storage()
            _write(folder / self.key, _view(storage))
        return replace(self, content=folder / self.key) if self.nbytes > LARGEST_IN_MEMORY else self


def _view(storage: torch.UntypedStorage) -> memoryview:
    return memoryview((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr()))


def _write(path: Path, content: memoryview) -> Path:
    if not path.exists():
        write_whole(path, content)
    return path
