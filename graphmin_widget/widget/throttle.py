"""Limits how often updates are sent, because a notebook drops those that come too fast."""

import threading
from collections.abc import Callable


class Throttle:
    """Calls `action` on its own thread after each `request`, at most once every `seconds`."""

    def __init__(self, action: Callable[[], None], seconds: float) -> None:
        self._action, self._seconds = action, seconds
        self._wanted, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._loop, name="graphmin-publisher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def request(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _loop(self) -> None:
        while self._wanted.wait() and not self._stopped.is_set():
            self._wanted.clear()
            self._action()
            if self._stopped.wait(self._seconds):
                return
