"""Calls the functions of `host` on one Dask worker, and notices when that worker has gone."""

import contextlib
import importlib.metadata
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from graphmin_widget.errors import GraphminError
from graphmin_widget.workers.pool import WorkerLost

TICK = 0.005
_FRESH_FOR = 0.25
_TIME_TO_ANSWER = 10
_LOST = "A worker of the cluster was lost."


def is_client(value: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(value, distributed.Client)


def our_version() -> str:
    try:
        return importlib.metadata.version("graphmin-widget")
    except importlib.metadata.PackageNotFoundError:  # a checkout on the search path
        return ""


class WorkerRpc:
    def __init__(self, client: Any) -> None:
        if client.asynchronous:
            raise ValueError("workers is an asynchronous Client. Pass an ordinary one.")
        self._client = client
        self._threads: dict[str, int] = {}
        self._asked = -_FRESH_FOR

    def workers(self) -> dict[str, int]:
        """The number of threads at each address."""
        if time.monotonic() - self._asked > _FRESH_FOR:
            with self._translated():
                self._threads, self._asked = self._client.nthreads(), time.monotonic()
        return self._threads

    def send(self, address: str | None, name: str, *arguments: Any, key: str = "") -> Any:
        """Submits a call to `host.<name>`.

        The scheduler unpickles each task and may lack this package, so a task holds only plain data
        and a function pickled by value.
        """

        def call(name: str, *arguments: Any) -> Any:
            import importlib

            host = importlib.import_module("graphmin_widget.workers.cluster.host")
            return getattr(host, name)(*arguments)

        key = key or f"graphmin-{name}-{uuid.uuid4().hex}"
        with self._translated():
            return self._client.submit(call, name, *arguments, key=key, workers=address)

    def backlog(self, count: int) -> list[Any]:
        """Submits tasks that wait for a resource which no worker has."""
        keys = [f"graphmin-demand-{uuid.uuid4().hex}" for _ in range(count)]
        with self._translated():
            return self._client.map(int, range(count), key=keys, resources={"graphmin-demand": 1})

    def python_at(self, address: str) -> str:
        """The worker's version, such as "3.11". Asking for it sends none of our code."""
        with self._translated():
            workers = self._client.get_versions()["workers"]
        return ".".join(workers.get(address, {}).get("host", {}).get("python", "").split(".")[:2])

    def scatter(self, address: str, content: bytes) -> Any:
        with self._translated():
            return self._client.scatter(content, [address], hash=False, timeout=_TIME_TO_ANSWER)

    def answer(self, future: Any, addresses: set[str], meanwhile: Callable[[], None]) -> Any:
        """Waits for the result, or raises if a worker has left, where Dask would wait forever."""
        patience = 2.0
        while addresses <= self.workers().keys():
            meanwhile()
            if not future.done():
                time.sleep(TICK)
                continue
            with self._translated(), contextlib.suppress(TimeoutError):
                return future.result(patience)
            patience *= 2
        raise WorkerLost(_LOST)

    def interrupt(self, addresses: set[str], name: str, *arguments: Any) -> None:
        """Calls `host.<name>` even when the workers' threads are busy. Errors are ignored."""

        async def call(name: str, *arguments: Any) -> None:
            import asyncio
            import sys

            if host := sys.modules.get("graphmin_widget.workers.cluster.host"):
                await asyncio.to_thread(getattr(host, name), *arguments)

        with contextlib.suppress(GraphminError), self._translated():
            if alive := list(addresses & self._client.nthreads().keys()):
                options = {"on_error": "ignore", "callback_timeout": _TIME_TO_ANSWER}
                self._client.run(call, name, *arguments, workers=alive, **options)

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        self._require_open()
        try:
            yield
        except (GraphminError, ImportError):
            raise
        except Exception as error:
            self._require_open()
            raise WorkerLost(f"{_LOST} Dask said {type(error).__name__}: {error}.") from error

    def _require_open(self) -> None:
        if self._client.status != "running":
            raise GraphminError(
                "The Dask client is closed, or has lost its scheduler. What was saved is good: "
                "go on with load(run_dir, workers=another_client)."
            )
