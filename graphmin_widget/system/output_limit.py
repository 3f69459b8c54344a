"""Captures what a job prints, keeping only the start and the end of a large output."""

import contextlib
import os
import queue
import secrets
import sys
import threading

_KEPT = 1 << 19  # bytes at each end
_PIPE_BYTES = 1 << 20


class OutputPipe:
    """A pipe that a thread keeps reading. Give `descriptor` to the writer, then call `take`.

    The thread needs the GIL. Native code in this process that holds the GIL must not print more
    than the pipe holds (1 MB on Linux) in one call, or it blocks.
    """

    def __init__(self, kept: int = _KEPT) -> None:
        source, self.descriptor = os.pipe()
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):  # the user's quota of pipe memory is used up
                fcntl.fcntl(source, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._marker, self._taken = secrets.token_bytes(16), queue.SimpleQueue[bytes]()
        threading.Thread(target=self._read, args=(source, kept), daemon=True).start()

    def take(self) -> bytes:
        """Returns what was printed since the last call."""
        # Waiting for end of file would hang while a leftover process holds the pipe open.
        os.write(self.descriptor, self._marker)
        return self._taken.get()

    def close(self) -> None:
        os.close(self.descriptor)

    def _read(self, source: int, kept: int) -> None:
        printed = b""
        while chunk := os.read(source, _PIPE_BYTES):
            *finished, printed = (printed + chunk).split(self._marker)
            for output in finished:
                self._taken.put(_ends(output, kept))
            printed = _ends(printed, kept + len(self._marker))  # a read may split the marker
        os.close(source)


def _ends(output: bytes, kept: int) -> bytes:
    return output if len(output) <= 2 * kept else output[:kept] + output[-kept:]
