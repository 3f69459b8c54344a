"""Buries a small failing function in the middle of a model, as a user would meet it."""

import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

WIDTH = 32
WRONG = "mismatch"

Needle = tuple[Callable[..., Any], tuple[Tensor, ...]]
Build = Callable[[], Needle]


@dataclass
class Bug:
    build: Build  # () -> (function or module, its arguments)
    ops: int  # the fewest calls known to show it; not a proven minimum
    shows: str  # regex that the failure's text matches
    settings: dict[str, Any] = field(default_factory=dict)  # backend, dynamic, options, backward
    config: dict[str, Any] = field(default_factory=dict)  # for the caller to set on Inductor
    fed: bool = True  # its float arguments are computed by the layers before it
    exposed: bool = False  # its outputs are also outputs of the model
    host: str = "transformer"  # a key of HOSTS
    url: str | None = None  # the report in PyTorch's tracker


def registry() -> tuple[dict[str, Bug], Callable[..., Callable[[Build], Build]]]:
    """Return (bugs by name, the decorator that adds one)."""
    bugs: dict[str, Bug] = {}

    def bug(
        ops: int,
        shows: str,
        *,
        config: dict[str, Any] | None = None,
        fed: bool = True,
        exposed: bool = False,
        host: str = "transformer",
        url: str | None = None,
        **settings: Any,
    ) -> Callable[[Build], Build]:
        def add(build: Build) -> Build:
            entry = Bug(build, ops, shows, settings, config or {}, fed, exposed, host, url)
            bugs[build.__name__] = entry
            return build

        return add

    return bugs, bug


class Host(nn.Module):
    """Layers, the needle, then more layers. The last dimension between them is WIDTH."""

    input_shape: tuple[int, ...]

    def __init__(
        self, needle: Callable[..., Any], bug: Bug, before: list[nn.Module], after: list[nn.Module]
    ) -> None:
        super().__init__()
        self.before, self.after = nn.Sequential(*before), nn.Sequential(*after)
        self.needle, self.fed, self.exposed = needle, bug.fed, bug.exposed

    def through_needle(self, h: Tensor, args: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        if self.fed:
            gate = h.mean().sigmoid() + 0.5
            args = [a * gate.to(a.dtype) if a.is_floating_point() else a for a in args]
        outs = tree_leaves(self.needle(*args))
        for out in outs:
            values = out.float().nan_to_num(3.0, 4.0, -4.0).flatten()
            h = h + values.repeat(WIDTH)[-WIDTH:]
        return h, outs

    def forward(self, h: Tensor, *args: Tensor) -> Any:
        h, outs = self.through_needle(self.before(h), args)
        h = self.after(h)
        return (h, *outs) if self.exposed else h


def mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


class AttentionBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = mlp(WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(h)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v)
        h = h + self.out(attended.transpose(1, 2).flatten(2))
        return h + self.mlp(self.norm2(h))


class Transformer(Host):
    input_shape = (2, 10, WIDTH)

    def __init__(self, needle: Callable[..., Any], bug: Bug) -> None:
        blocks: list[nn.Module] = [AttentionBlock() for _ in range(6)]
        super().__init__(needle, bug, blocks[:4], blocks[4:])


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.norm1, self.norm2 = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, h: Tensor) -> Tensor:
        out = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(h)))))
        out += h
        return self.relu(out)


class ResNet(Host):
    input_shape = (2, 3, 6, WIDTH)

    def __init__(self, needle: Callable[..., Any], bug: Bug) -> None:
        before = [nn.Conv2d(3, 8, 1), *(ResidualBlock(8) for _ in range(3))]
        head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]
        super().__init__(needle, bug, before, [ResidualBlock(8), ResidualBlock(8), *head])


class MixerBlock(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.over_tokens, self.over_channels = mlp(tokens), mlp(WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        h = h + self.over_tokens(self.norm1(h).transpose(1, 2)).transpose(1, 2)
        return h + self.over_channels(self.norm2(h))


class Mixer(Host):
    input_shape = (2, 6, WIDTH)

    def __init__(self, needle: Callable[..., Any], bug: Bug) -> None:
        super().__init__(needle, bug, [MixerBlock(6), MixerBlock(6)], [MixerBlock(6)])


class GatedRecurrence(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.update = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        states = [h[:, 0]]
        for step in h[:, 1:].unbind(1):
            gate = self.gate(step + states[-1]).sigmoid()
            states.append(states[-1].lerp(self.update(step).tanh(), gate))
        return torch.stack(states, 1)


class BrokenRecurrent(Host):
    """Two graphs, with the needle in the second, and a dict as the output."""

    input_shape = (2, 3, WIDTH)

    def __init__(self, needle: Callable[..., Any], bug: Bug) -> None:
        super().__init__(needle, bug, [GatedRecurrence()], [GatedRecurrence()])
        self.encoder = GatedRecurrence()

    def forward(self, h: Tensor, *args: Tensor) -> dict[str, Any]:
        encoded = self.encoder(h)
        torch._dynamo.graph_break()
        h, outs = self.through_needle(self.before(encoded), args)
        return {"states": self.after(h), "encoded": encoded, "extra": outs if self.exposed else []}


HOSTS: dict[str, Callable[[Callable[..., Any], Bug], Host]] = {
    "transformer": Transformer,
    "resnet": ResNet,
    "mixer": Mixer,
    "recurrent": BrokenRecurrent,
}


def bury(bug: Bug) -> tuple[nn.Module, tuple[Tensor, ...]]:
    """Return (model, inputs), freshly seeded: some bugs change their inputs in place."""
    torch.manual_seed(0)
    needle, args = bug.build()
    model = HOSTS[bug.host](needle, bug).eval()
    model.requires_grad_(bug.settings.get("backward", False))
    return model, (torch.randn(model.input_shape), *args)


def is_live(bug: Bug) -> bool:
    """Whether the bare bug still fails as recorded. Uses a new process, since it may crash."""
    root = str(Path(__file__).resolve().parents[1])
    path = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    child = subprocess.run(
        [sys.executable, "-c", "from benchmarks.hosts import _run_bare; _run_bare()"],
        input=pickle.dumps(bug),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": path},
        timeout=600,
    )
    text = child.stderr.decode(errors="replace")
    if child.returncode < 0:
        text += signal.Signals(-child.returncode).name
    # An exception that happens to say "mismatch" is not a wrong result.
    shows = f"(?m)^{WRONG}$" if bug.shows == WRONG else bug.shows
    return child.returncode != 0 and re.search(shows, text) is not None


def _run_bare() -> None:
    bug = pickle.load(sys.stdin.buffer)
    for want, got in zip(_observe(bug, False), _observe(bug, True), strict=True):
        tolerance = 2e-2 if want.dtype in (torch.half, torch.bfloat16) else 1e-3
        alike = (want.dtype, want.shape) == (got.dtype, got.shape)
        if not alike or not torch.allclose(got, want, tolerance, tolerance, equal_nan=True):
            sys.exit(WRONG)


def _observe(bug: Bug, compiled: bool) -> list[Tensor]:
    """Return the outputs, the inputs after the call, and their gradients."""
    from torch._inductor import config

    torch.manual_seed(0)
    needle, args = bug.build()
    settings = dict(bug.settings)
    backward = settings.pop("backward", False)
    with config.patch(bug.config), torch.set_grad_enabled(backward):
        outs = tree_leaves((torch.compile(needle, **settings) if compiled else needle)(*args))
        if backward:
            outs[0].square().sum().backward()
    return [*outs, *args, *(arg.grad for arg in args if arg.grad is not None)]
