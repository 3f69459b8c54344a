"""Describes where jobs run (here or on a cluster): its devices and its torch version."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch

from graphmin_widget.workers import devices
from graphmin_widget.workers.cluster.worker_registry import WorkerRegistry
from graphmin_widget.workers.cluster.worker_rpc import is_client


class Here:
    notes: tuple[str, ...] = ()
    environment: Mapping[str, str] = MappingProxyType({})  # how it differs from this process
    torch_version = str(torch.__version__)

    def offered(self) -> tuple[tuple[str, str], ...]:
        """Each device's name, and its label."""
        return tuple((name, devices.label(name)) for name in devices.present())

    def full_name(self, device: str | torch.device) -> str | None:
        return devices.full_name(device)

    def checked(self, device: str | torch.device) -> str:
        return devices.checked(device)


Site = Here | WorkerRegistry


def site_of(workers: Any) -> Site:
    return WorkerRegistry(workers) if is_client(workers) else Here()
