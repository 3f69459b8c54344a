"""The paths in a run folder, and its writer lock. docs/run-format.md describes the folder."""

import contextlib
import gc
import json
import os
import platform
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import filelock
import torch

from graphmin_widget.errors import GraphminError
from graphmin_widget.history.attempts import Attempt, Checkpoint
from graphmin_widget.storage.format import FORMAT
from graphmin_widget.system.atomic_write import write_whole
from graphmin_widget.system.blobs import KEY_LENGTH

DEFAULT_PARENT = Path("graphmin_runs")
# Seconds to wait for the lock, since a reader takes it briefly to check for a writer.
_LOCK_TIMEOUT = 0.5
_MOST_RUNS_LISTED = 20
_OUR_FILES = re.compile(r"run\.json|journal\.jsonl|(original|repro|\d+_\d+_nodes)\.py")
_OF_FINDING = re.compile(r"/findings/\d+$")
_NEEDED = re.compile(
    r"(run\.json|journal\.jsonl|writer\.lock|tensors|record|findings"
    r"|(original|repro|checkpoints/\d+_\d+_nodes)(\.py|_inputs\.pt))(/.*)?|checkpoints",
    re.IGNORECASE | re.DOTALL,  # some file systems ignore case
)


class RunFolder:
    """Nothing is written until `claim`."""

    def __init__(self, path: Path | None) -> None:
        self._is_ours = path is None  # we named it, so we may delete it
        name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}"
        self.notes: tuple[str, ...] = ()
        if path is None and not _is_writable(DEFAULT_PARENT):
            path = Path(tempfile.gettempdir(), f"{DEFAULT_PARENT}_{secrets.token_hex(8)}", name)
            self.notes = (f"./{DEFAULT_PARENT} cannot be written, so the run is in {path}.",)
        self.path = (path or DEFAULT_PARENT / name).expanduser().absolute()
        self.journal, self.tensors = self.path / "journal.jsonl", self.path / "tensors"
        self.original, self.repro = self.path / "original.py", self.path / "repro.py"
        # The record of the program that was watched, if any. Its findings' searches share it.
        self._root = self.path.parents[1] if _OF_FINDING.search(self.path.as_posix()) else self.path
        self.record = self._root / "record"
        self._is_prepared = False  # its record is of the program that we are watching
        self._header = self.path / "run.json"
        self._lock = filelock.FileLock(self.path / "writer.lock", thread_local=False)

    @staticmethod
    def holding(path: Path) -> "RunFolder | None":
        """Returns the run folder that `path` is or belongs to, if any."""
        places = [path, *path.absolute().parents[: 1 + (path.parent.name == "checkpoints")]]
        if path.is_dir() and path.name != "checkpoints":
            places = [path]
        folders = map(RunFolder, places)
        return next((folder for folder in folders if folder._has(path)), None)

    @staticmethod
    def newest_in(parent: Path) -> "RunFolder | None":
        """For a folder of runs, returns the one written last, with a note that lists the rest."""
        folders = (RunFolder(path.parent) for path in parent.glob("*/journal.jsonl"))
        runs = [folder for folder in folders if folder.looks_like_a_run and not folder.is_empty]
        if not runs:
            return None
        newest, *others = sorted(runs, key=lambda run: run.journal.stat().st_mtime, reverse=True)
        if others:
            names = ", ".join(run.path.name for run in others[:_MOST_RUNS_LISTED])
            more = " and more" if len(others) > _MOST_RUNS_LISTED else ""
            newest.notes = (
                f"{parent} holds {len(runs)} runs. This is the newest, {newest.path.name}. The "
                f"others are {names}{more}.",
            )
        return newest

    def of_finding(self, number: int) -> "RunFolder":
        folder = RunFolder(self._root / "findings" / str(number))
        folder._is_ours = True
        return folder

    def checkpoint_script(self, point: Checkpoint, attempts: Iterable[Attempt]) -> Path | None:
        """Returns the path of the script for `point`, or None if no accepted attempt made it.

        Scripts are numbered by accepted attempts. The count in the name includes fx's output node.
        """
        accepted = (attempt for attempt in attempts if attempt.accepted)
        for number, attempt in enumerate(accepted, 1):
            if attempt.failure is point.failure:
                return self.path / "checkpoints" / f"{number:03}_{point.size.nodes}_nodes.py"
        return None

    def needs(self, file: Path) -> bool:
        """True if the run uses this path, or may use it later."""
        return _NEEDED.fullmatch(file.relative_to(self.path).as_posix()) is not None

    @property
    def looks_like_a_run(self) -> bool:
        """True even if files are missing.

        One file name is not enough, since other programs use these names too.
        """
        with contextlib.suppress(OSError):
            if self._header.is_file() and self.journal.is_file():
                return True
            if re.match(rb'{\s*"format": \d+,\s*"environment"', _start_of(self._header)):
                return True
            if _start_of(self.journal).startswith(b'{"event":"reached"'):
                return True
            has_script = re.match(rb"(?s)# .*with[\s#]+torch[\s#]+\d", _start_of(self.original))
            return bool(has_script) and self.tensors.is_dir()
        return False

    @property
    def has_records(self) -> bool:
        absent = FileNotFoundError, NotADirectoryError
        with contextlib.suppress(*absent), self.journal.open("rb") as file:
            return file.readline().endswith(b"\n")
        return False

    @property
    def is_empty(self) -> bool:
        return not (self.has_records or (self.path / "record").is_dir())

    @property
    def is_claimed(self) -> bool:
        return self._lock.is_locked

    @property
    def has_another_writer(self) -> bool:
        if self.is_claimed or not Path(self._lock.lock_file).exists():
            return False
        try:
            with filelock.FileLock(self._lock.lock_file, timeout=0):
                return False
        except OSError as error:  # also when the folder is read-only
            return isinstance(error, filelock.Timeout)

    def claim(self) -> None:
        """Makes this the one writer, until `release` or the end of the process."""
        if self.has_another_writer:
            gc.collect()  # it may be a Minimizer that nothing refers to any more
        try:
            for part in (self.tensors, self.path / "checkpoints"):
                part.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=_LOCK_TIMEOUT)
        except filelock.Timeout:
            raise GraphminError(
                f"Another Minimizer is writing to {self.path}. Wait for it to finish, end it with "
                "its close(), or go on in a copy: load(path, run_dir=another_folder)."
            ) from None
        except OSError as error:
            raise GraphminError(
                f"Cannot write the run to {self.path}: {error.strerror}. "
                "Pass a writable folder as run_dir."
            ) from None

    def release(self) -> None:
        self._lock.release(force=True)

    def begin(self, device: str) -> None:
        """Claims the folder for a new run."""
        self.claim()
        if self.has_records or not (self.is_empty or self._is_prepared):
            self.release()
            raise GraphminError(
                f"{self.path} already holds a run. Go on with it by graphmin_widget.load, or "
                "pass another run_dir."
            )
        environment = {
            "torch": str(torch.__version__),
            "python": platform.python_version(),
            "platform": platform.platform(),
            "device": device,
        }
        try:
            self.journal.write_bytes(b"")
            self.write_header(environment)
        except OSError:
            self.abandon()
            raise

    def prepare(self) -> None:
        """Makes the folder for a program that is about to be recorded."""
        if not (self.is_claimed or self.has_records):
            self.begin("cpu")
            self.release()
        self._is_prepared = True
        self.record.mkdir(exist_ok=True)

    def write_header(self, environment: dict[str, str]) -> None:
        """Writes run.json with the current format, which all later records use."""
        header = {"format": FORMAT, "environment": environment}
        write_whole(self._header, json.dumps(header, indent=2).encode() + b"\n")

    def require_whole(self) -> None:
        """Raises if a file that is needed to open the run is missing or unreadable."""
        if missing := [file.name for file in (self._header, self.journal) if not file.is_file()]:
            raise GraphminError(
                f"{self.path} is a run folder, but it lacks {' and '.join(missing)}. Copy the "
                "whole run folder again, or start again from the model."
            )
        self.environment()

    def environment(self) -> dict[str, str]:
        """Returns the environment that the run began in. Raises for an unknown format."""
        try:
            header = json.loads(self._header.read_bytes())
            if header["format"] not in range(1, FORMAT + 1):
                raise GraphminError(
                    f"{self.path} is in run format {header['format']!r}, and this graphmin-widget "
                    f"reads formats up to {FORMAT}. Upgrade graphmin-widget to open it."
                )
            return {str(key): str(value) for key, value in header["environment"].items()}
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise GraphminError(
                f"{self._header} cannot be read ({type(error).__name__}: {error}). "
                "Copy the whole run folder again."
            ) from None

    def copied_to(self, path: Path) -> "RunFolder":
        copy = RunFolder(path)
        copy.begin("")
        # Scripts and tensors are written before their records, so the journal is read first.
        records, skipped = self.journal.read_bytes(), shutil.ignore_patterns("journal.*", "*.lock")
        for folder, _, names in os.walk(self.path):
            target = copy.path / Path(folder).relative_to(self.path)
            for name in set(names) - skipped(folder, names) if target.is_dir() else ():
                with contextlib.suppress(FileNotFoundError):  # a writer has just deleted it
                    shutil.copyfile(Path(folder, name), target / name)
        write_whole(copy.journal, records)
        copy.release()
        return copy

    def keep_only(self, keys: set[str]) -> None:
        """Deletes the tensors that only rejected candidates held."""
        for file in self.tensors.glob("[0-9a-f]" * KEY_LENGTH + "*"):
            if file.name not in keys:
                # Windows refuses while any process maps it, and a later call tries again.
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    file.unlink()

    def abandon(self) -> None:
        """Releases the folder, and deletes the run's files if nothing was recorded."""
        if not self.is_claimed:
            return
        is_unused = self.is_empty
        if not self.has_records:
            self.keep_only(set())
        if is_unused:
            self._header.unlink(missing_ok=True)
            self.journal.unlink(missing_ok=True)
        self.release()
        if is_unused and self._is_ours:
            shutil.rmtree(self.path, ignore_errors=True)
            with contextlib.suppress(OSError):
                self.path.parent.rmdir()

    def _has(self, path: Path) -> bool:
        return bool(path.is_dir() or _OUR_FILES.fullmatch(path.name)) and self.looks_like_a_run


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(500)


def _is_writable(folder: Path) -> bool:
    """Tries a write, since permission bits are misleading on read-only mounts and for root."""
    try:
        with tempfile.TemporaryFile(dir=folder if os.path.lexists(folder) else folder.parent):
            return True
    except OSError:
        return False
