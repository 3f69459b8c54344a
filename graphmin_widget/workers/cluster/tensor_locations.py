"""Knows which worker holds which tensor, so that each crosses to the cluster once."""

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
    """A run's place on one worker. It lasts as long as `future` is held."""

    address: str
    lease: str
    future: Any
    sizes: dict[str, int] = field(default_factory=dict)  # of the blobs that are there


class TensorLocations:
    def __init__(self, rpc: WorkerRpc, setup: Setup, folder: Path) -> None:
        self._rpc, self._folder = rpc, folder
        self._kit = mailbox.pack(setup) if setup else None, transfer.own_modules()
        self._posts: dict[str, WorkerLease] = {}
        self._lock, self._moving = threading.Lock(), threading.Lock()

    def post_at(self, address: str, check: Check) -> WorkerLease:
        with self._lock:
            if not (post := self._posts.get(address)):
                lease = f"graphmin-lease-{uuid.uuid4().hex}"
                future = self._rpc.send(address, "arrive", lease, *self._kit, key=lease)
                post = self._posts[address] = WorkerLease(address, lease, future)
        try:
            if post.future.status != "finished":
                self._rpc.answer(post.future, {address}, check)
        except WorkerLost:
            self._posts.pop(address, None)
            raise
        return post

    def doubt(self, post: WorkerLease) -> None:
        """After a loss, a worker that is still listed may have been restarted."""
        if post.address in self._rpc.workers():
            try:
                held = self._call(post, lambda: None, "held")
            except WorkerLost:
                pass
            else:
                post.sizes = {key: size for key, size in list(post.sizes.items()) if key in held}
                return
        with self._lock:
            if self._posts.get(post.address) is post:
                del self._posts[post.address]

    def supply(self, post: WorkerLease, blobs: Mapping[str, Blob], check: Check) -> None:
        """From other workers where they have them, and otherwise from here."""
        if blobs.keys() <= post.sizes.keys():
            return
        with self._moving:
            wanted = {key: blob.nbytes for key, blob in blobs.items() if key not in post.sizes}
            for peer in list(self._posts.values()):
                if peer.address in self._rpc.workers():
                    self._pass_on(peer, post, wanted, check)
                    wanted = {key: size for key, size in wanted.items() if key not in post.sizes}
            for batch in transfer.batches(wanted):
                content = transfer.read(batch, {key: blobs[key].content for key, *_ in batch})
                self._deliver(post, batch, self._rpc.scatter(post.address, content), post, check)

    def bring_back(self, post: WorkerLease, sizes: Mapping[str, int], check: Check) -> None:
        absent = {key: size for key, size in sizes.items() if not (self._folder / key).exists()}
        for batch in transfer.batches(absent):
            transfer.write(batch, self._call(post, check, "read", batch), self._folder)

    def prune(self, post: WorkerLease, in_use: Collection[str], check: Check) -> None:
        """What the run has swept from its own folder, it will not ask for again."""
        swept = [
            key
            for key, size in list(post.sizes.items())
            if size > LARGEST_IN_MEMORY and key not in in_use and not (self._folder / key).exists()
        ]
        if swept and self._moving.acquire(blocking=False):
            try:
                for key in swept:
                    post.sizes.pop(key, None)
                self._call(post, check, "forget", swept)
            finally:
                self._moving.release()

    def close(self) -> None:
        posts, self._posts = self._posts, {}
        if posts:
            self._rpc.interrupt(set(posts), "leave", [post.lease for post in posts.values()])
        for post in posts.values():
            post.future.release()

    def _pass_on(
        self, peer: WorkerLease, post: WorkerLease, wanted: dict[str, int], check: Check
    ) -> None:
        try:
            for batch in transfer.batches(
                {k: size for k, size in wanted.items() if k in peer.sizes}
            ):
                content = self._rpc.send(peer.address, "read", peer.lease, batch)
                self._deliver(post, batch, content, peer, check)
        except WorkerLost:  # if it was not the peer, the next delivery will say so
            self.doubt(peer)

    def _deliver(
        self,
        post: WorkerLease,
        batch: list[transfer.Piece],
        content: Any,
        source: WorkerLease,
        check: Check,
    ) -> None:
        written = self._rpc.send(post.address, "write", post.lease, batch, content)
        self._rpc.answer(written, {post.address, source.address}, check)
        post.sizes.update({key: nbytes for key, nbytes, _, end in batch if end == nbytes})

    def _call(self, post: WorkerLease, check: Check, name: str, *arguments: Any) -> Any:
        future = self._rpc.send(post.address, name, post.lease, *arguments)
        return self._rpc.answer(future, {post.address}, check)
