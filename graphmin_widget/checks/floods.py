"""Keeps a file that something prints to small, however much is printed."""

import contextlib
import os
import threading
from collections.abc import Iterator

_KEPT = 1 << 19  # bytes at each end
_SECONDS_BETWEEN_TRIMS = 0.02
_READS_OF_THE_END = 20  # for a pause in the printing


@contextlib.contextmanager
def drained(descriptor: int) -> Iterator[bytearray]:
    """The file must be open for appending. Its two ends are there when the block is over."""
    printed, over = bytearray(), threading.Event()

    def read(start: int) -> bytes:
        os.lseek(descriptor, start, os.SEEK_SET)
        return os.read(descriptor, _KEPT)

    def take(empty: bool = False) -> None:
        head = read(0)
        # What is printed between reading and emptying is lost, and may be the job's last words.
        for _ in range(_READS_OF_THE_END):
            size = os.fstat(descriptor).st_size
            tail = read(max(size - _KEPT, _KEPT))
            if os.fstat(descriptor).st_size == size:
                break
        if empty:
            os.ftruncate(descriptor, 0)
        printed.extend(head + tail)
        del printed[_KEPT:-_KEPT]

    def trim() -> None:
        while not over.wait(_SECONDS_BETWEEN_TRIMS):
            with contextlib.suppress(OSError):
                if os.fstat(descriptor).st_size > 4 * _KEPT:
                    take(empty=True)

    thread = threading.Thread(target=trim, name="graphmin-trimmer", daemon=True)
    thread.start()
    try:
        yield printed
    finally:
        over.set()
        thread.join()
    take()
