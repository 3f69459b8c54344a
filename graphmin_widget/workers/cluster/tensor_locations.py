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
from graphmin_widget.workers.cluster.worker_rpc import Line
from graphmin_widget.workers.pool import Setup, WorkerLost

Check = Callable[[], None]  # raises to end a wait


@dataclass
class Post:
    """A run's place on one worker. It lasts as long as `future` is held."""

    address: str
    lease: str
    future: Any
    sizes: dict[str, int] = field(default_factory=dict)  # of the blobs that are there


class Depot:
    def __init__(self, line: Line, setup: Setup, folder: Path) -> None:
        self._line, self._folder = line, folder
        self._kit = mailbox.pack(setup) if setup else None, transfer.own_modules()
        self._posts: dict[str, Post] = {}
        self._lock, self._moving = threading.Lock(), threading.Lock()

    def post_at(self, address: str, check: Check) -> Post:
        with self._lock:
            if not (post := self._posts.get(address)):
                lease = f"graphmin-lease-{uuid.uuid4().hex}"
                future = self._line.send(address, "arrive", lease, *self._kit, key=lease)
                post = self._posts[address] = Post(address, lease, future)
        try:
            if post.future.status != "finished":
                self._line.answer(post.future, {address}, check)
        except WorkerLost:
            self._posts.pop(address, None)
            raise
        return post

    def doubt(self, post: Post) -> None:
        """After a loss, a worker that is still listed may have been restarted."""
        if post.address in self._line.workers():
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

    def supply(self, post: Post, blobs: Mapping[str, Blob], check: Check) -> None:
        """From other workers where they have them, and otherwise from here."""
        if blobs.keys() <= post.sizes.keys():
            return
        with self._moving:
            wanted = {key: blob.nbytes for key, blob in blobs.items() if key not in post.sizes}
            for peer in list(self._posts.values()):
                if peer.address in self._line.workers():
                    self._pass_on(peer, post, wanted, check)
                    wanted = {key: size for key, size in wanted.items() if key not in post.sizes}
            for parcel in transfer.parcels(wanted):
                content = transfer.read(parcel, {key: blobs[key].content for key, *_ in parcel})
                self._deliver(post, parcel, self._line.scatter(post.address, content), post, check)

    def bring_back(self, post: Post, sizes: Mapping[str, int], check: Check) -> None:
        absent = {key: size for key, size in sizes.items() if not (self._folder / key).exists()}
        for parcel in transfer.parcels(absent):
            transfer.write(parcel, self._call(post, check, "read", parcel), self._folder)

    def prune(self, post: Post, in_use: Collection[str], check: Check) -> None:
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
            self._line.interrupt(set(posts), "leave", [post.lease for post in posts.values()])
        for post in posts.values():
            post.future.release()

    def _pass_on(self, peer: Post, post: Post, wanted: dict[str, int], check: Check) -> None:
        try:
            for parcel in transfer.parcels(
                {k: size for k, size in wanted.items() if k in peer.sizes}
            ):
                content = self._line.send(peer.address, "read", peer.lease, parcel)
                self._deliver(post, parcel, content, peer, check)
        except WorkerLost:  # if it was not the peer, the next delivery will say so
            self.doubt(peer)

    def _deliver(
        self, post: Post, parcel: list[transfer.Piece], content: Any, source: Post, check: Check
    ) -> None:
        written = self._line.send(post.address, "write", post.lease, parcel, content)
        self._line.answer(written, {post.address, source.address}, check)
        post.sizes.update({key: nbytes for key, nbytes, _, end in parcel if end == nbytes})

    def _call(self, post: Post, check: Check, name: str, *arguments: Any) -> Any:
        future = self._line.send(post.address, name, post.lease, *arguments)
        return self._line.answer(future, {post.address}, check)
