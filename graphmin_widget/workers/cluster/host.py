"""What a Dask worker does for a run. This module runs inside it.

A Dask worker has threads and a long life, so it neither runs nor unpickles a job. It keeps the
run's tensors in its own directory, and hands jobs to an ordinary local pool.
"""

import contextlib
import os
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
        self.tickets: dict[str, Ticket | None] = {}  # None if it was cancelled before it came
        self.lock, self.over = threading.Lock(), threading.Event()


_hosted_runs: dict[str, _HostedRun] = {}


def describe() -> dict[str, Any]:
    return {
        "version": our_version(),
        "torch": str(torch.__version__),
        "devices": tuple(devices.present()),
    }


def arrive(lease: str, setup: bytes | None, modules: dict[str, bytes]) -> None:
    """`lease` is this task's key. Dask drops its result if the caller dies, which ends the stay."""
    leave([lease])
    with _own_disk():
        _hosted_runs[lease] = hosted = _HostedRun(setup, modules)
    results = get_worker().data

    def watch() -> None:
        misses = 0
        while not hosted.over.wait(_LEASE_SECONDS):
            misses = 0 if lease in results else misses + 1
            if misses == 2:
                leave([lease])

    threading.Thread(target=watch, name="graphmin-lease", daemon=True).start()


def leave(leases: list[str]) -> None:
    for hosted in filter(None, (_hosted_runs.pop(lease, None) for lease in leases)):
        with hosted.lock:
            hosted.over.set()
            for ticket in filter(None, list(hosted.tickets.values())):
                ticket.cancel()
            for pool in hosted.pools.values():
                pool.close()
            shutil.rmtree(hosted.folder, ignore_errors=True)


def read(lease: str, batch: list[transfer.Piece]) -> bytes:
    tensors = _hosted_run(lease).tensors
    with _own_disk():
        return transfer.read(batch, {key: tensors / key for key, *_ in batch})


def write(lease: str, batch: list[transfer.Piece], content: bytes) -> None:
    with _own_disk():
        transfer.write(batch, content, _hosted_run(lease).tensors)


def held(lease: str) -> set[str]:
    with _own_disk():
        return {file.name for file in _hosted_run(lease).tensors.iterdir()}


def forget(lease: str, keys: list[str]) -> None:
    for key in keys:
        (_hosted_run(lease).tensors / key).unlink(missing_ok=True)


def run(lease: str, name: str, job: bytes, order: dict[str, Any]) -> Report | None:
    """None if it was cancelled. Each job has a folder of links, so `forget` cannot hurt it."""
    secede()  # the caller counts the jobs; this worker's threads stay free to serve tensors
    hosted, device = _hosted_run(lease), order["device"]
    folder = hosted.folder / name
    try:
        with _own_disk(), hosted.lock:
            if name in hosted.tickets or hosted.over.is_set():
                return None
            folder.mkdir()
            for key in order["needs"]:
                _link(hosted.tensors / key, folder / key)
            if device not in hosted.pools:
                hosted.pools[device] = pool_for(order["slots"], device, hosted.setup)
            pool = hosted.pools[device]
            if order["inductor"] is not None:
                pool.warm_up(order["inductor"])
            local = partial(work, job, folder, hosted.modules)
            hosted.tickets[name] = ticket = pool.submit(local, order["timeout"], device)
        report = ticket.wait()
        with _own_disk():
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
def _own_disk() -> Iterator[None]:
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
