"""Turns Ctrl-C, SIGTERM and the end of the time budget into a KeyboardInterrupt."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator

REASONS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
_REPEAT_AFTER = 3  # seconds; a finaliser can swallow an interrupt
_SAME_SIGNAL = 0.25  # seconds; a terminal's Ctrl-C also arrives through a launcher


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Sends these signals to `handler` until the block ends."""
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class Stopper:
    def __init__(self, budget: float | None) -> None:
        self.reason: str | None = None
        self.deadline = budget and time.monotonic() + budget
        self._is_budgeted = self._deadline_signalled = False
        self._last_signal = -math.inf

    def listening(self) -> contextlib.AbstractContextManager[None]:
        return handling(REASONS, self._interrupt)

    def forget(self) -> None:
        """What was to be stopped has stopped, and the rest may take its time."""
        self.reason = self.deadline = None

    @contextlib.contextmanager
    def within_budget(self) -> Iterator[None]:
        over = threading.Event()
        self._is_budgeted = True
        if self.deadline:
            threading.Thread(
                target=self._signal_at, args=(self.deadline, over), daemon=True
            ).start()
        try:
            yield
        finally:
            self._is_budgeted = False
            over.set()

    def _signal_at(self, deadline: float, over: threading.Event) -> None:
        wait = deadline - time.monotonic()
        while not over.wait(wait):
            self.reason = self.reason or "budget"
            self._deadline_signalled, wait = True, _REPEAT_AFTER
            if hasattr(signal, "pthread_kill"):  # which also ends a wait in a system call
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                signal.raise_signal(signal.SIGINT)

    def _interrupt(self, number: int, _: object) -> None:
        is_from_deadline, self._deadline_signalled = self._deadline_signalled, False
        if is_from_deadline and not self._is_budgeted:
            return
        last, self._last_signal = self._last_signal, time.monotonic()
        if self._last_signal - last < _SAME_SIGNAL:
            return
        self.reason = self.reason or REASONS[signal.Signals(number)]
        raise KeyboardInterrupt
