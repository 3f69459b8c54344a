"""A few shared bytes in which a process says what it is doing, so that they survive its crash."""

import enum
import mmap
import struct
import time
from pathlib import Path
from typing import NamedTuple

_LAYOUT = struct.Struct("qqqd")


class Activity(enum.IntEnum):
    OTHER = 0  # graphmin's own work
    SCRIPT = 1  # the user's script, outside any compiled call
    CALL = 2  # a compiled call, outside its graphs
    COMPILE = 3
    FORWARD = 4
    BACKWARD = 5
    CHECK = 6  # the watcher's comparison, in the middle of the script


class Beat(NamedTuple):
    activity: Activity
    event: int = 0  # calls, compiles and graph runs are numbered together, from 1
    call: int = 0
    since: float = 0.0


class Heartbeat:
    def __init__(self, file: Path | None = None) -> None:
        """Every process that opens `file` sees the same beat. Without one, it is private."""
        if file is None:
            self._memory = mmap.mmap(-1, _LAYOUT.size)
            return
        with file.open("a+b") as opened:
            opened.truncate(_LAYOUT.size)
            self._memory = mmap.mmap(opened.fileno(), _LAYOUT.size)

    def write(self, beat: Beat) -> None:
        self._memory[:] = _LAYOUT.pack(beat.activity, beat.event, beat.call, time.time())

    def read(self) -> Beat:
        activity, *rest = _LAYOUT.unpack(self._memory)
        return Beat(Activity(activity), *rest)
