"""Checks output paths, so that a script or a page never overwrites a file that a run needs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from graphmin_widget.arguments import BadArgument
from graphmin_widget.errors import GraphminError
from graphmin_widget.repro.repro_data import data_file
from graphmin_widget.storage.run_folder import RunFolder


def require_for_script(name: str, path: Path, own: Path | None) -> None:
    """`name` is the argument to name in an error. `own` is the folder of the script's run."""
    _require_a_file(name, path, "repro.py")
    if not (own and _real(path.parent) / path.name == _real(own) / "repro.py"):
        _require_unneeded(name, path, [path, data_file(path)], own)


def require_for_page(name: str, path: Path, own: Path) -> None:
    _require_a_file(name, path, "run.html")
    _require_unneeded(name, path, [path], own)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # It can still be caught as the system's own error, such as PermissionError.
        kind = type("CannotWrite", (GraphminError, type(error)), {})
        raise kind(f"Cannot write {path} ({error}). Fix that, or pass another path.") from error


def _require_a_file(name: str, path: Path, example: str) -> None:
    # Unlike those of `Path`, these tests never raise.
    if os.path.isdir(path) or path.name == "..":  # noqa: PTH112
        advice = f"That is a folder. Name a file, such as {path / example}."
        raise BadArgument(name, str(path), advice)
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
        raise BadArgument(name, str(path), f"That is a device or a pipe. Name a file: {example}.")


def _require_unneeded(name: str, path: Path, written: list[Path], own: Path | None) -> None:
    # Check both a symlink and its target, because some writers replace a link and others follow it.
    for file in (form for f in written for form in (_real(f.parent) / f.name, _real(f))):
        for folder in map(RunFolder, file.parents):
            is_own = own is not None and folder.path == _real(own)
            if folder.needs(file) and (is_own or folder.looks_like_a_run):
                raise BadArgument(
                    name,
                    str(path),
                    f"The run in {folder.path} keeps {file.relative_to(folder.path)} for itself, "
                    "so nothing was written. Pass another file name.",
                )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
