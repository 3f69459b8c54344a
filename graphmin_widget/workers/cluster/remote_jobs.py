"""The code that runs in the isolated processes that a Dask worker starts."""

import pickle
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from graphmin_widget.checks.report import Emit, Job
from graphmin_widget.runtime import pickling
from graphmin_widget.system.blobs import Blob, key_of_file
from graphmin_widget.workers.cluster import transfer


@dataclass(frozen=True)
class Packed:
    """One of a job's messages, as a pickle that only the caller opens."""

    content: bytes
    sizes: dict[str, int]  # of the blobs that it refers to


def set_up(setup: bytes, modules: Path) -> None:
    _add_to_path(modules)
    pickle.loads(setup)()


def work(job: bytes, folder: Path, modules: Path, emit: Emit) -> None:
    """Runs the job, and emits each of its messages as `Packed`."""

    def relay(message: object) -> None:
        content, blobs = transfer.pack(message, folder)
        for blob in blobs.values():
            blob.save(folder)
        emit(Packed(content, {blob.key: blob.nbytes for blob in blobs.values()}))

    _add_to_path(modules)
    unpacked, main = transfer.unpack(job, folder, {})
    with pickling.lent_to_main(main):
        unpacked(relay)


def with_files(job: Any, path: Path, folder: Path) -> Job:
    """A job that calls `job(path, emit)` on a copy of `path` and the files beside it."""
    files = {file.name: _blob_of(file) for file in path.parent.iterdir() if file.is_file()}
    return partial(_on_copies, job, path.name, files, folder)


def _blob_of(file: Path) -> Blob:
    key, nbytes = key_of_file(file), file.stat().st_size
    return Blob(key, nbytes, file if nbytes > transfer.LARGEST_INLINE else file.read_bytes())


def _on_copies(job: Any, name: str, files: dict[str, Blob], folder: Path, emit: Emit) -> None:
    copies = Path(tempfile.mkdtemp(dir=folder))
    for file, blob in files.items():
        if isinstance(blob.content, Path):
            shutil.copyfile(blob.content, copies / file)
        else:
            (copies / file).write_bytes(blob.content)
    job(copies / name, emit)


def _add_to_path(modules: Path) -> None:
    """Appends the user's modules to the path, so that the cluster's own packages win."""
    if str(modules) not in sys.path:
        sys.path.append(str(modules))
