"""Tracks which worker holds which tensor, so that each is uploaded to the cluster once."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphmin_widget.system.blobs import LARGEST_IN_MEMORY, Blob
from graphmin_widget.workers import mailbox
from graphmin_widget.workers.cluster import transfer
from graphmin_widget.workers.cluster.worker_rpc import WorkerRpc
from graphmin_widget.workers.pool import Setup, WorkerLost

Check = Callable[[], None]  # raises to end a wait


@dataclass
class WorkerLease:
    """A run's registration on one worker. It lasts as long as `future` is held."""

    address: str
    key: str
    future: Any
    sizes: dict[str, int] = field(default_factory=dict)  # of the blobs that are there


class TensorLocations:
    def __init__(self, rpc: WorkerRpc, setup: Setup, folder: Path) -> None:
        self._rpc, self._folder = rpc, folder
        self._setup_and_modules = mailbox.pack(setup) if setup else None, transfer.own_modules()
        self._leases: dict[str, WorkerLease] = {}
        self._lock, self._moving = threading.Lock(), threading.Lock()

    def lease_at(self, address: str, check: Check) -> WorkerLease:
        with self._lock:
            if not (lease := self._leases.get(address)):
                key = f"graphmin-lease-{uuid.uuid4().hex}"
                future = self._rpc.send(address, "open_run", key, *self._setup_and_modules, key=key)
                lease = self._leases[address] = WorkerLease(address, key, future)
        try:
            if lease.future.status != "finished":
                self._rpc.answer(lease.future, {address}, check)
        except WorkerLost:
            self._leases.pop(address, None)
            raise
        return lease

    def resync(self, lease: WorkerLease) -> None:
        """Asks a worker again which tensors it holds, since it may have been restarted."""
        if lease.address in self._rpc.workers():
            with contextlib.suppress(WorkerLost):
                held = self._call(lease, lambda: None, "list_tensors")
                lease.sizes = {key: size for key, size in list(lease.sizes.items()) if key in held}
                return
        with self._lock:
            if self._leases.get(lease.address) is lease:
                del self._leases[lease.address]

    def upload(self, lease: WorkerLease, blobs: Mapping[str, Blob], check: Check) -> None:
        """Sends the worker the blobs that it lacks, from other workers if possible."""
        if blobs.keys() <= lease.sizes.keys():
            return
        with self._moving:
            wanted = {key: blob.nbytes for key, blob in blobs.items() if key not in lease.sizes}
            for peer in list(self._leases.values()):
                if peer.address in self._rpc.workers():
                    self._copy_from_peer(peer, lease, wanted, check)
                    wanted = {key: size for key, size in wanted.items() if key not in lease.sizes}
            for batch in transfer.batches(wanted):
                content = transfer.read(batch, {key: blobs[key].content for key, *_ in batch})
                scattered = self._rpc.scatter(lease.address, content)
                self._write_batch(lease, batch, scattered, lease, check)

    def download(self, lease: WorkerLease, sizes: Mapping[str, int], check: Check) -> None:
        absent = {key: size for key, size in sizes.items() if not (self._folder / key).exists()}
        for batch in transfer.batches(absent):
            transfer.write(batch, self._call(lease, check, "read", batch), self._folder)

    def prune(self, lease: WorkerLease, in_use: Collection[str], check: Check) -> None:
        """Deletes from the worker the large tensors that the run folder no longer holds."""
        deleted = [
            key
            for key, size in list(lease.sizes.items())
            if size > LARGEST_IN_MEMORY and key not in in_use and not (self._folder / key).exists()
        ]
        if deleted and self._moving.acquire(blocking=False):
            try:
                for key in deleted:
                    lease.sizes.pop(key, None)
                self._call(lease, check, "delete_tensors", deleted)
            finally:
                self._moving.release()

    def close(self) -> None:
        leases, self._leases = self._leases, {}
        if leases:
            self._rpc.interrupt(set(leases), "close_runs", [lease.key for lease in leases.values()])
        for lease in leases.values():
            lease.future.release()

    def _copy_from_peer(
        self, peer: WorkerLease, lease: WorkerLease, wanted: dict[str, int], check: Check
    ) -> None:
        held = {key: size for key, size in wanted.items() if key in peer.sizes}
        try:
            for batch in transfer.batches(held):
                content = self._rpc.send(peer.address, "read", peer.key, batch)
                self._write_batch(lease, batch, content, peer, check)
        except WorkerLost:  # if the target was lost instead, the next upload will raise
            self.resync(peer)

    def _write_batch(
        self,
        lease: WorkerLease,
        batch: list[transfer.Piece],
        content: Any,
        source: WorkerLease,
        check: Check,
    ) -> None:
        written = self._rpc.send(lease.address, "write", lease.key, batch, content)
        self._rpc.answer(written, {lease.address, source.address}, check)
        lease.sizes.update({key: nbytes for key, nbytes, _, end in batch if end == nbytes})

    def _call(self, lease: WorkerLease, check: Check, name: str, *arguments: Any) -> Any:
        future = self._rpc.send(lease.address, name, lease.key, *arguments)
        return self._rpc.answer(future, {lease.address}, check)
