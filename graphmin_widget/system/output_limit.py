"""Keeps a file that something prints to small on disk, however much is printed."""

import contextlib
import mmap
import os
import threading
from collections.abc import Iterator

_KEPT = 1 << 19  # bytes at each end, and a whole number of pages
_SECONDS_BETWEEN_TRIMS = 0.02


@contextlib.contextmanager
def drained(descriptor: int) -> Iterator[bytearray]:
    """The two ends of what was printed are there when the block is over."""
    printed, over = bytearray(), threading.Event()

    def take() -> None:
        for start in (0, max(os.fstat(descriptor).st_size - _KEPT, _KEPT)):
            os.lseek(descriptor, start, os.SEEK_SET)
            printed.extend(os.read(descriptor, _KEPT))
        del printed[_KEPT:-_KEPT]

    def trim() -> None:
        start = _KEPT
        while not over.wait(_SECONDS_BETWEEN_TRIMS):
            with contextlib.suppress(OSError):
                end = (os.fstat(descriptor).st_size // _KEPT - 1) * _KEPT
                if end - start < 2 * _KEPT:
                    continue
                if _punch_hole(descriptor, start, end):
                    start = end
                else:  # this loses what is printed meanwhile
                    take()
                    os.lseek(descriptor, 0, os.SEEK_SET)  # a temporary file does not append
                    os.ftruncate(descriptor, 0)
                    start = _KEPT

    thread = threading.Thread(target=trim, name="graphmin-trimmer", daemon=True)
    thread.start()
    try:
        yield printed
    finally:
        over.set()
        thread.join()
    take()


def _punch_hole(descriptor: int, start: int, end: int) -> bool:
    """Frees the middle of a file without disturbing its writer. Only Linux can."""
    if not hasattr(mmap, "MADV_REMOVE"):
        return False
    try:
        with mmap.mmap(descriptor, end - start, offset=start) as middle:
            middle.madvise(mmap.MADV_REMOVE)
    except OSError:
        return False
    return True
