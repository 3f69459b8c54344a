"""Under `torchrun`, each rank is a `graphmin run` of its own."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

import psutil


def is_distributed() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def own_path(path: Path | None) -> Path | None:
    """`repro.py` for rank 0, `repro_rank1.py` for rank 1, and so on."""
    rank = os.environ.get("RANK", "0")
    if path is None or not is_distributed() or rank == "0":
        return path
    return path.with_name(f"{path.stem}_rank{rank}{path.suffix}")


def wait_for_the_others() -> None:
    """torchrun kills every rank when one exits with an error, even if it is still shrinking."""
    if not is_distributed():
        return
    agent = psutil.Process().parent()
    assert agent
    folder = Path(tempfile.gettempdir(), f"graphmin-ranks-{agent.pid}-{agent.create_time():.0f}")
    folder.mkdir(exist_ok=True)
    (folder / str(os.getpid())).touch()
    while any(_is_working(other, folder) for other in agent.children()):
        time.sleep(0.2)


def _is_working(process: psutil.Process, folder: Path) -> bool:
    with contextlib.suppress(psutil.Error):
        is_rank = process.cmdline() == psutil.Process().cmdline()
        return is_rank and not (folder / str(process.pid)).exists()
    return False
