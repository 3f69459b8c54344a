"""A few shared bytes in which a process says what it is doing, so that they survive its crash."""

import enum
import mmap
import struct
import time
from pathlib import Path
from typing import NamedTuple

_LAYOUT = struct.Struct("qqqqd qqqq")  # a `Beat`, and four counts


class Activity(enum.IntEnum):
    PROGRAM = 0  # outside any compiled call
    CALL = 1  # a compiled call, outside its graphs
    COMPILE = 2
    FORWARD = 3
    BACKWARD = 4
    CHECK = 5  # the watcher's comparison
    EXPORT = 6
    COMMUNICATING = 7  # a graph's forward run, which may be waiting for another process


class Beat(NamedTuple):
    activity: Activity = Activity.PROGRAM
    call: int = 0
    nth: int = 0  # among the calls of its function
    graph: int = 0  # the process numbers its graphs from 1
    since: float = 0.0


class Heartbeat:
    def __init__(self, file: Path) -> None:
        with file.open("a+b") as opened:
            opened.truncate(_LAYOUT.size)
            self._memory = mmap.mmap(opened.fileno(), _LAYOUT.size)

    def write(self, beat: Beat, counts: tuple[int, int, int, int]) -> None:
        self._memory[:] = _LAYOUT.pack(*beat[:4], time.time(), *counts)

    @staticmethod
    def read(file: Path) -> tuple[Beat, tuple[int, ...]]:
        if len(content := file.read_bytes()) != _LAYOUT.size:
            raise ValueError("It has not been written yet.")
        activity, call, nth, graph, since, *counts = _LAYOUT.unpack(content)
        return Beat(Activity(activity), call, nth, graph, since), tuple(counts)
