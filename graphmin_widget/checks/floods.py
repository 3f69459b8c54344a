"""Keeps a file that something prints to small, however much is printed."""

import contextlib
import os
import threading
from collections.abc import Iterator

_KEPT = 1 << 19  # bytes at each end
_SECONDS_BETWEEN_TRIMS = 0.02


@contextlib.contextmanager
def drained(descriptor: int) -> Iterator[bytearray]:
    """The file must be open for appending. Its two ends are there when the block is over."""
    printed, over = bytearray(), threading.Event()

    def take() -> None:
        size = os.fstat(descriptor).st_size
        for start in (0, max(size - _KEPT, _KEPT)):
            os.lseek(descriptor, start, os.SEEK_SET)
            printed.extend(os.read(descriptor, _KEPT))
        del printed[_KEPT:-_KEPT]

    def trim() -> None:
        while not over.wait(_SECONDS_BETWEEN_TRIMS):
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_size > 4 * _KEPT:
                    take()
                    os.ftruncate(descriptor, 0)

    thread = threading.Thread(target=trim, name="graphmin-trimmer", daemon=True)
    thread.start()
    try:
        yield printed
    finally:
        over.set()
        thread.join()
    take()
