"""Tracks the cluster's workers as they come and go, with their devices and torch versions."""

import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch

from graphmin_widget.errors import GraphminError
from graphmin_widget.workers.cluster.worker_rpc import TICK, WorkerRpc, our_version
from graphmin_widget.workers.pool import WorkerLost

_TIME_TO_IMPORT = 30
_PYTHON = "{}.{}".format(*sys.version_info)


@dataclass(frozen=True)
class _WorkerInfo:
    torch: str = ""
    devices: tuple[str, ...] = ()
    problem: str = ""
    environment: dict[str, str] = field(default_factory=dict)


class WorkerRegistry:
    def __init__(self, client: Any) -> None:
        self.rpc = WorkerRpc(client)
        # Verdicts hold for one torch version, so it never changes once it is chosen.
        self.torch_version = ""
        self._devices: dict[str, None] = {}  # all that were ever seen: their workers may return
        self._infos: dict[str, _WorkerInfo] = {}
        self._asked: dict[str, Any] = {}
        self._lock = threading.Lock()
        # Do not wait for an empty cluster here, where the wait could not be shown to the user.
        self._deadline = time.monotonic() + _TIME_TO_IMPORT
        while self.refresh() and self._asked and time.monotonic() < self._deadline:
            time.sleep(TICK)

    def refresh(self) -> dict[str, int]:
        """Records the workers that have answered. Returns each worker's number of threads."""
        with self._lock:
            workers = self.rpc.workers()
            self._infos = {a: info for a, info in self._infos.items() if a in workers}
            self._asked = {a: future for a, future in self._asked.items() if a in workers}
            for address in workers.keys() - self._infos.keys():
                self._ask(address)
            usable = [info for info in self._infos.values() if not info.problem]
            if self._infos and not (usable or self._asked or self.torch_version):
                address, info = next(iter(self._infos.items()))
                raise GraphminError(
                    f"The Dask worker at {address} {info.problem}. Install graphmin-widget "
                    f"{our_version()} and torch, on Python {_PYTHON}, where the workers run."
                )
            has_waited = not self._asked or time.monotonic() > self._deadline
            if usable and has_waited and not self.torch_version:
                counts = Counter(info.torch for info in usable)
                self.torch_version = max(
                    counts, key=lambda v: (counts[v], v == torch.__version__, v)
                )
            for info in usable:
                if info.torch == self.torch_version:
                    self._devices |= dict.fromkeys(info.devices)
            return workers

    def slots(self, device: str) -> dict[str, int]:
        """How many jobs each worker takes on `device`."""
        workers, is_host = self.refresh(), device in ("cpu", "meta")
        return {
            address: workers[address] if is_host else 1
            for address, info in list(self._infos.items())
            if address in workers and self.torch_version and info.torch == self.torch_version
            if is_host or device in info.devices
        }

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.torch_version and self.torch_version != torch.__version__:
            notes.append(
                f"The cluster has torch {self.torch_version}, and this process has "
                f"{torch.__version__}. The verdicts are the cluster's."
            )
        for info in list(self._infos.values()) if self.torch_version else ():
            if info.torch != self.torch_version:
                reason = info.problem or f"has torch {info.torch}"
                notes.append(f"A worker of the cluster is left out, as it {reason}.")
        return tuple(dict.fromkeys(notes))

    @property
    def environment(self) -> dict[str, str]:
        """The torch, Python and platform of the workers that are used."""
        used = (info for info in list(self._infos.values()) if info.torch == self.torch_version)
        return next((info.environment for info in used), {})

    def turn_on_its_machine(self, address: str) -> int:
        """Numbers the workers of one machine, so that each can take another of its GPUs."""
        machine = address.rpartition(":")[0]
        return sum(a < address for a in list(self._infos) if a.rpartition(":")[0] == machine)

    def offered(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, f"{name} (cluster)") for name in list(self._devices))

    def full_name(self, device: str | torch.device) -> str | None:
        """Until the first worker arrives, any device name that torch can parse is accepted."""
        try:
            parsed = torch.device(device)
        except RuntimeError:
            return None
        is_host = parsed.type in ("cpu", "meta") and not parsed.index
        name = parsed.type if is_host else f"{parsed.type}:{parsed.index or 0}"
        return name if is_host or name in self._devices or not self.torch_version else None

    def checked(self, device: str | torch.device) -> str:
        if not self.full_name(device):
            self.refresh()
        if name := self.full_name(device):
            return name
        raise GraphminError(
            f"There is no device {str(device)!r} on the cluster. To move the graph, set device to "
            f"one of: {', '.join(self._devices) or 'cpu'}."
        )

    def _ask(self, address: str) -> None:
        if address not in self._asked:
            # Functions travel as bytecode, which another version of Python cannot run.
            if (python := self.rpc.python_at(address)) not in ("", _PYTHON):
                self._infos[address] = _WorkerInfo(problem=f"has Python {python}, not {_PYTHON}")
                return
            self._asked[address] = self.rpc.send(address, "describe")
        if not self._asked[address].done():
            return
        try:
            found = self.rpc.answer(self._asked.pop(address), {address}, lambda: None)
        except ImportError as error:
            self._infos[address] = _WorkerInfo(problem=f"cannot import graphmin_widget ({error})")
        except WorkerLost as error:
            if cause := error.__cause__:  # without a cause, the worker has simply left
                self._infos[address] = _WorkerInfo(problem=f"cannot run our code ({cause!r})")
        else:
            is_same = len({found["version"], our_version()} - {""}) < 2
            self._infos[address] = (
                _WorkerInfo(found["torch"], found["devices"], "", found["environment"])
                if is_same
                else _WorkerInfo(problem=f"has graphmin-widget {found['version']}")
            )
