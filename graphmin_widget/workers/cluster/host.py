"""What a Dask worker does for a run. This module runs inside it.

A Dask worker has threads and a long life, so it neither runs nor unpickles a job. It keeps the
run's tensors in its own directory, and hands jobs to an ordinary local pool.
"""

import contextlib
import os
import platform
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from distributed import get_worker, secede

from graphmin_widget.checks.report import Report
from graphmin_widget.errors import GraphminError
from graphmin_widget.workers import devices
from graphmin_widget.workers.choice import pool_for
from graphmin_widget.workers.cluster import transfer
from graphmin_widget.workers.cluster.remote_jobs import Packed, set_up, work
from graphmin_widget.workers.cluster.worker_rpc import our_version
from graphmin_widget.workers.mailbox import JobEnded
from graphmin_widget.workers.pool import Cancelled, Pool, Ticket, WorkerLost

_LEASE_SECONDS = 2


class _HostedRun:
    """One run's pools and files."""

    def __init__(self, setup: bytes | None, modules: dict[str, bytes]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="graphmin-", dir=get_worker().local_directory))
        self.tensors, self.modules = self.folder / "tensors", self.folder / "modules"
        self.tensors.mkdir()
        for name, source in modules.items():
            (self.modules / name).parent.mkdir(parents=True, exist_ok=True)
            (self.modules / name).write_bytes(source)
        self.setup = partial(set_up, setup, self.modules) if setup else None
        self.pools: dict[str, Pool] = {}
        self.tickets: dict[str, Ticket | None] = {}  # None if it was cancelled before it arrived
        self.lock, self.closed = threading.Lock(), threading.Event()


_hosted_runs: dict[str, _HostedRun] = {}


def describe() -> dict[str, Any]:
    return {
        "version": our_version(),
        "torch": str(torch.__version__),
        "devices": tuple(devices.present()),
        "environment": {
            "torch": str(torch.__version__),
            "python": platform.python_version(),
            "platform": platform.platform(),
        },
    }


def open_run(lease: str, setup: bytes | None, modules: dict[str, bytes]) -> None:
    """Sets up a run on this worker.

    `lease` is this task's key. If the caller dies, Dask drops the task's result, and the run is
    then cleaned up.
    """
    close_runs([lease])
    with _disk_errors():
        _hosted_runs[lease] = hosted = _HostedRun(setup, modules)
    results = get_worker().data

    def watch() -> None:
        misses = 0
        while not hosted.closed.wait(_LEASE_SECONDS):
            misses = 0 if lease in results else misses + 1
            if misses == 2:
                close_runs([lease])

    threading.Thread(target=watch, name="graphmin-lease", daemon=True).start()


def close_runs(leases: list[str]) -> None:
    for hosted in filter(None, (_hosted_runs.pop(lease, None) for lease in leases)):
        with hosted.lock:
            hosted.closed.set()
            for ticket in filter(None, list(hosted.tickets.values())):
                ticket.cancel()
            for pool in hosted.pools.values():
                pool.close()
            shutil.rmtree(hosted.folder, ignore_errors=True)


def read(lease: str, batch: list[transfer.Piece]) -> bytes:
    tensors = _hosted_run(lease).tensors
    with _disk_errors():
        return transfer.read(batch, {key: tensors / key for key, *_ in batch})


def write(lease: str, batch: list[transfer.Piece], content: bytes) -> None:
    with _disk_errors():
        transfer.write(batch, content, _hosted_run(lease).tensors)


def list_tensors(lease: str) -> set[str]:
    with _disk_errors():
        return {file.name for file in _hosted_run(lease).tensors.iterdir()}


def delete_tensors(lease: str, keys: list[str]) -> None:
    for key in keys:
        (_hosted_run(lease).tensors / key).unlink(missing_ok=True)


def run(lease: str, name: str, job: bytes, request: dict[str, Any]) -> Report | None:
    """Runs a job, and returns None if it was cancelled.

    The job gets its own links to its tensors, so `delete_tensors` cannot remove them while it runs.
    """
    secede()  # the caller limits the jobs, so keep Dask's threads free to serve tensors
    hosted, device = _hosted_run(lease), request["device"]
    folder = hosted.folder / name
    try:
        with _disk_errors(), hosted.lock:
            if name in hosted.tickets or hosted.closed.is_set():
                return None
            folder.mkdir()
            for key in request["needs"]:
                _link(hosted.tensors / key, folder / key)
            if device not in hosted.pools:
                hosted.pools[device] = pool_for(
                    request["slots"], device, hosted.setup, turn=request["turn"]
                )
            pool = hosted.pools[device]
            if request["inductor"] is not None:
                pool.warm_up(request["inductor"])
            local = partial(work, job, folder, hosted.modules)
            hosted.tickets[name] = ticket = pool.submit(local, request["timeout"], device)
        report = ticket.wait()
        with _disk_errors():
            for key in {key for packed in report.all(Packed) for key in packed.sizes}:
                _link(folder / key, hosted.tensors / key)
        return replace(report, messages=[m for m in report.messages if not isinstance(m, JobEnded)])
    except Cancelled:
        return None
    finally:
        hosted.tickets.pop(name, None)
        shutil.rmtree(folder, ignore_errors=True)


def cancel(lease: str, name: str) -> None:
    hosted = _hosted_run(lease)
    with hosted.lock:
        if ticket := hosted.tickets.setdefault(name, None):
            ticket.cancel()


def _hosted_run(lease: str) -> _HostedRun:
    if hosted := _hosted_runs.get(lease):
        return hosted
    raise WorkerLost("A worker of the cluster was restarted.")


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:  # a file system without links
        spare = target.with_suffix(f".{threading.get_ident()}")
        shutil.copyfile(source, spare).replace(target)


@contextlib.contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise WorkerLost("A worker of the cluster lost its files.") from None
    except OSError as error:
        worker = get_worker()
        raise GraphminError(
            f"The Dask worker at {worker.address} cannot use {worker.local_directory}: "
            f"{error.strerror}. Free some space there, or give it another local_directory."
        ) from None
