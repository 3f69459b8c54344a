"""Orders commands. One runs at a time, and a pause stops only those that were given before it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator


class Command:
    """One request, such as Step or Run, from when it is given until it has been carried out."""

    def __init__(self) -> None:
        self.stopping = threading.Event()

    @property
    def is_stopped(self) -> bool:
        return self.stopping.is_set()


class Commands:
    def __init__(self, on_stop: Callable[[], None]) -> None:
        """`on_stop` cancels the job in flight, if it belongs to a command that has been stopped."""
        self._on_stop = on_stop
        self._given = weakref.WeakSet[Command]()
        self._lock, self._local = threading.Lock(), threading.local()
        self._turn = threading.RLock()
        self.active: Command | None = None  # the one whose turn it is

    def give(self) -> Command:
        """Registers a command before it starts, so that a pause also stops queued work."""
        command = Command()
        with self._lock:
            self._given.add(command)
        return command

    @contextlib.contextmanager
    def carrying_out(self, command: Command | None = None) -> Iterator[Command]:
        """Makes everything that this thread does in the block part of one command.

        The default is the command that the thread is already carrying out, or else a new one.
        """
        outer = getattr(self._local, "command", None)
        self._local.command = current = command or outer or self.give()
        try:
            yield current
        finally:
            self._local.command = outer

    @contextlib.contextmanager
    def in_turn(self) -> Iterator[Command]:
        """Waits until no other thread is carrying out a command."""
        with self.carrying_out() as command, self._turn:
            outer, self.active = self.active, command
            try:
                yield command
            finally:
                self.active = outer

    def interrupt(self, but: Command | None = None) -> None:
        if (command := self.active) and command is not but:
            self.stop([command])

    def pause(self) -> None:
        with self._lock:
            given = list(self._given)
        self.stop(given)

    def stop(self, commands: Iterable[Command]) -> None:
        for command in commands:
            command.stopping.set()
        self._on_stop()
