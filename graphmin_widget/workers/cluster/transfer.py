"""Sends tensors and source files to a machine that shares no folder with this one."""

import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphmin_widget.runtime.pickling import Pickler
from graphmin_widget.system.blobs import LARGEST_IN_MEMORY, Blob
from graphmin_widget.workers.pool import CannotSend

LARGEST_INLINE = 1024
_BATCH_BYTES = 32 << 20
# A byte range of one blob: its key, its total size, and the range's start and end.
Piece = tuple[str, int, int, int]


def pack(value: Any, folder: Path) -> tuple[bytes, dict[str, Blob]]:
    """Pickles `value` with `folder` and large blobs as references. Returns those blobs too."""
    blobs: dict[str, Blob] = {}

    class Packer(Pickler):
        def persistent_id(self, part: Any) -> Any:
            if type(part) is Blob and part.nbytes > LARGEST_INLINE:
                blobs[part.key] = part
                return part.key, part.nbytes
            return "folder" if type(part) is type(folder) and part == folder else None

    file = io.BytesIO()
    try:
        Packer(file).dump(value)
    except Exception as error:
        raise CannotSend(f"it cannot be sent to the cluster ({error})") from error
    return file.getvalue(), blobs


def unpack(content: bytes, folder: Path, in_memory: Mapping[str, Blob]) -> Any:
    """The blobs that are not `in_memory` must be in `folder`."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            if name == "folder":
                return folder
            key, nbytes = name
            if key in in_memory:
                return in_memory[key]
            file = folder / key
            return Blob(key, nbytes, file if nbytes > LARGEST_IN_MEMORY else file.read_bytes())

    return Unpacker(io.BytesIO(content)).load()


def batches(sizes: Mapping[str, int]) -> Iterator[list[Piece]]:
    """Small blobs travel together and large ones in parts, so no message fills a worker."""
    batch: list[Piece] = []
    room = _BATCH_BYTES
    for key, nbytes in sizes.items():
        start = 0
        while start < nbytes:
            end = min(start + room, nbytes)
            batch.append((key, nbytes, start, end))
            room, start = room - (end - start), end
            if not room:
                yield batch
                batch, room = [], _BATCH_BYTES
    if batch:
        yield batch


def read(batch: list[Piece], sources: Mapping[str, bytes | Path]) -> bytes:
    parts = []
    for key, _, start, end in batch:
        source = sources[key]
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            file.seek(start)
            parts.append(file.read(end - start))
    return b"".join(parts)


def write(batch: list[Piece], content: bytes, folder: Path) -> None:
    """Writes the pieces. A blob is renamed to its key once its last piece is written."""
    rest = memoryview(content)
    for key, nbytes, start, end in batch:
        partial = folder / f"{key}.part"
        with partial.open("r+b" if start else "wb") as file:
            file.seek(start)
            file.write(rest[: end - start])
        rest = rest[end - start :]
        if end == nbytes:
            partial.replace(folder / key)


def own_modules() -> dict[str, bytes]:
    """The source of the imported modules that are not installed, by path from their root."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    sources = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not file.endswith(".py") or file.startswith(installed):
            continue
        parts, path = name.split("."), Path(file)
        is_ours = parts[0] in ("__main__", "__mp_main__", "torch", "graphmin_widget")
        if not is_ours and all(part.isidentifier() for part in parts) and path.is_file():
            ending = "/__init__.py" if path.name == "__init__.py" else ".py"
            sources["/".join(parts) + ending] = path.read_bytes()
    return sources
