"""Where a run keeps its scripts and tensors."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from graphmin_widget.case.blobs import KEY_LENGTH
from graphmin_widget.errors import GraphminError

DEFAULT_PARENT = Path("graphmin_runs")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    is_ours: bool  # we named it, so we may delete it

    @staticmethod
    def create(path: Path | None) -> "RunFolder":
        try:
            if path is None:
                DEFAULT_PARENT.mkdir(exist_ok=True)
                made = tempfile.mkdtemp(
                    prefix=time.strftime("%Y-%m-%d_%H-%M-%S_"), dir=DEFAULT_PARENT
                )
            folder = RunFolder(Path(path or made).expanduser().absolute(), path is None)
            if folder.original.exists():
                raise GraphminError(
                    f"{folder.path} already holds a run. Pass another run_dir, or delete it."
                )
            folder.tensors.mkdir(parents=True, exist_ok=True)
            (folder.path / "checkpoints").mkdir(exist_ok=True)
        except OSError as error:
            raise GraphminError(
                f"Cannot write the run to {path or DEFAULT_PARENT.absolute()}: {error.strerror}. "
                "Pass a writable folder as run_dir."
            ) from None
        return folder

    @property
    def tensors(self) -> Path:
        return self.path / "tensors"

    @property
    def original(self) -> Path:
        return self.path / "original.py"

    @property
    def repro(self) -> Path:
        return self.path / "repro.py"

    def checkpoint(self, number: int, nodes: int) -> Path:
        return self.path / "checkpoints" / f"{number:03}_{nodes}_nodes.py"

    def keep_only(self, keys: set[str]) -> None:
        """Deletes the tensors that only rejected candidates held."""
        for file in self.tensors.glob("[0-9a-f]" * KEY_LENGTH + "*"):
            if file.name not in keys:
                file.unlink(missing_ok=True)

    def remove_if_unused(self) -> None:
        self.keep_only(set())
        if self.is_ours:
            shutil.rmtree(self.path, ignore_errors=True)
            with contextlib.suppress(OSError):
                self.path.parent.rmdir()

    @contextlib.contextmanager
    def removed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.remove_if_unused()
            raise
