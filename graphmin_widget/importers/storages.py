"""The storages that PyTorch saves beside its scripts, read without unpickling."""

import os
import re
import zipfile
from pathlib import Path

from graphmin_widget.importers import limits
from graphmin_widget.system.blobs import Blob

HASH = re.compile(r"\w{1,128}", re.ASCII)


class Storages:
    """Reads each storage once, however many scripts name it."""

    def __init__(self) -> None:
        self._blobs: dict[str, Blob] = {}
        self._room = limits.MOST_STORED_BYTES

    def read(self, name: str, folders: list[Path]) -> Blob | None:
        """Returns None if the storage is missing, damaged, or over the size limit."""
        for folder in folders:
            if name not in self._blobs and (content := self._content(folder / name)) is not None:
                self._room -= len(content)
                self._blobs[name] = Blob.holding(content)
        return self._blobs.get(name)

    def _content(self, path: Path) -> bytes | None:
        """`torch.save` puts the bytes, uncompressed, in a zip member of their own."""
        try:
            if path.is_symlink() or not path.is_file():
                return None
            with zipfile.ZipFile(path) as archive:
                [member] = [m for m in archive.infolist() if m.filename.endswith("/data/0")]
                is_plain = member.compress_type == zipfile.ZIP_STORED
                return archive.read(member) if is_plain and member.file_size <= self._room else None
        except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
            return None


def storage_folders(script: Path, save_dir: str) -> list[Path]:
    """Lists folders that may hold the storages.

    `save_dir` may come from another machine, so the end of that path is tried too.
    """
    here = script.absolute().parent
    parts = [part for part in re.split(r"[/\\]", save_dir[-4096:]) if part not in ("", ".", "..")]
    tails = (here.joinpath(*parts[-count:]) for count in range(1, min(len(parts), 5) + 1))
    recorded = [Path(save_dir)] if save_dir and not save_dir.startswith(("//", "\\\\")) else []
    folders = (folder / "storages" for folder in (here, here / "checkpoints", *tails, *recorded))
    # Unlike `Path.is_dir`, this never raises.
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]  # noqa: PTH112
