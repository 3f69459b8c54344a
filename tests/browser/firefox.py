"""Drives an ordinary Firefox over WebDriver BiDi. Playwright needs a patched build of its own."""

import contextlib
import json
import re
import subprocess
import time

import websocket

from tests.browser.lab import PATIENCE


class Firefox:
    def __init__(self, connection):
        self._connection = connection
        self.send("session.new", capabilities={})
        self._tab = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._connection.recv())
        assert answer["type"] == "success", answer
        return answer["result"]

    def go_to(self, url):
        self.send("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def until(self, expression):
        """Waits until the expression gives an element or true, and returns that."""
        deadline, target = time.monotonic() + PATIENCE, {"context": self._tab}
        while True:
            answer = self.send(
                "script.evaluate", expression=expression, target=target, awaitPromise=True
            )
            if (found := answer.get("result", {})).get("value"):
                return found
            assert time.monotonic() < deadline, (expression, answer)
            time.sleep(0.1)

    def click(self, name):
        buttons = "[...document.querySelectorAll('.graphmin button')]"
        button = self.until(f"{buttons}.find((b) => b.textContent.trim() === {name!r})")
        origin = {"type": "element", "element": {"sharedId": button["sharedId"]}}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self.send("input.performActions", context=self._tab, actions=[mouse])


@contextlib.contextmanager
def open_firefox(program, profile):
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", line) for line in process.stderr)))
            yield Firefox(
                websocket.create_connection(f"{address[0]}/session", suppress_origin=True)
            )
        finally:
            process.terminate()
