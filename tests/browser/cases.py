"""Models and checks for the browser tests. This file runs in the notebook's kernel."""

import itertools
import threading
import time

import torch
from torch import fx, nn

x = torch.ones(2, 3)
gate = threading.Event()
compilations = itertools.count()


def chain(x):
    return x.abs().exp().neg().sin().cos().tanh().relu().sigmoid()


def has_sin(gm, inputs):
    return any((node.op, node.target) == ("call_method", "sin") for node in gm.graph.nodes)


def has_both_ends(gm, inputs):
    """Neither half of `chain` can go, so the first attempts are put back."""
    return {"abs", "sigmoid"} <= {n.target for n in gm.graph.nodes if n.op == "call_method"}


def has_sin_on_meta(gm, inputs):
    return has_sin(gm, inputs) and inputs[0].is_meta


def has_sin_once_the_gate_opens(gm, inputs):
    gate.wait()
    return has_sin(gm, inputs)


def noisy_backend(gm, inputs):
    """Fails on `sin` with an address and a path that are never the same twice."""
    if has_sin(gm, inputs):
        count, calls = next(compilations), sum(n.op == "call_method" for n in gm.graph.nodes)
        raise RuntimeError(
            f"<img src=x> at {0x7F00DEAD0000 + count:#x} in /tmp/build{count}/k.cpp: {calls} calls"
        )
    return gm.forward


def two_bugs_backend(gm, inputs):
    """`sin` hides a second failure, in `tanh`."""
    targets = {node.target for node in gm.graph.nodes}
    if "sin" in targets:
        raise RuntimeError("no kernel for sin")
    if "tanh" in targets:
        raise KeyError("tanh")
    return gm.forward


def wrong_backend(gm, inputs):
    """Gets the first row of every output wrong."""
    error = torch.tensor([[5.0], [0.0]])
    return lambda *args: [out + error for out in gm(*args)]


def stalls_without_sin(gm, inputs):
    if has_sin(gm, inputs):
        raise RuntimeError("sin")
    time.sleep(600)


def long_chain(x):
    for _ in range(300):
        x = x.cos()
    return x.sin()


def cpp_backend(gm, inputs):
    notes = [f"k.h:{line}:1: note: candidate {line}" for line in range(60)]
    lines = ["C++ compile error", "g++" + " -Iinclude" * 200, *notes[:30]]
    raise RuntimeError("\n".join([*lines, "k.cpp:7:3: error: no match for sin", *notes[30:]]))


HOSTILE = '<script>window.hacked = 1</script>"]; a -> b [label="'


def hostile_backend(gm, inputs):
    raise RuntimeError(HOSTILE)


class Hostile(nn.Module):
    """Its source line and its module path are both shown."""

    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"<script>a -> b;</script>": nn.Tanh()})

    def forward(self, x):
        return self.parts["<script>a -> b;</script>"](x)


def branches(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin().exp(), lambda x: x.cos(), (x,))


class Block(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        self.linear, self.faulty = nn.Linear(3, 3), faulty

    def forward(self, x):
        for _ in range(6):
            x = x + self.linear(x).tanh()
        return x.sin() if self.faulty else x


def tower():
    """About 2,000 nodes in 100 modules, with one `sin` in module 70."""
    return fx.symbolic_trace(nn.Sequential(*(Block(index == 70) for index in range(100))))
