"""Models and checks for the browser tests. This file runs in the notebook's kernel."""

import itertools
import tempfile
import threading
import time
from pathlib import Path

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


def every_other_time():
    turns = itertools.cycle([False, True])
    return lambda gm, inputs: next(turns) and has_sin(gm, inputs)


def has_sin_once_the_gate_opens(gm, inputs):
    gate.wait()
    return has_sin(gm, inputs)


def noisy_backend(gm, inputs):
    """Fails on `sin` with an address and a path that are never the same twice."""
    if has_sin(gm, inputs):
        count, calls = next(compilations), sum(n.op == "call_method" for n in gm.graph.nodes)
        raise RuntimeError(
            f"<img src=x> at {0x7F00DEAD0000 + count:#x} in /tmp/build{count}/k.cpp: {calls} calls"
            " from /tmp/venv/lib/site-packages/torch/k.h"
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


def last_call(gm, granularity):
    """Removes the last call."""
    yield [node for node in gm.graph.nodes if node.op == "call_method"][-1:]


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


SCRIPT = """import torch

class Repro(torch.nn.Module):
    def forward(self, x):
        {body}

mod = Repro()

def load_args(reader):
    buf0 = reader.storage(None, 24, device=device(type={device!r}))
    reader.tensor(buf0, (2, 3), is_leaf=True)

if __name__ == "__main__":
    from torch._dynamo.repro.after_dynamo import run_repro
    run_repro(mod, load_args, accuracy=False, command="run", backend={backend!r})
"""


def pytorch_folder(*graphs, device="cpu", backend="relu_compile_error_TESTING_ONLY"):
    """A checkpoints folder, with a script for each chain of operators."""
    folder = Path(tempfile.mkdtemp(dir=".")) / "checkpoints"
    folder.mkdir()
    for operators in graphs:
        names = ["x", *operators]
        calls = [f"{name} = torch.{name}({operand})" for operand, name in itertools.pairwise(names)]
        body = "\n        ".join([*calls, f"return ({names[-1]},)"])
        script = SCRIPT.format(body=body, device=device, backend=backend)
        (folder / f"minified_{len(names) + 1}_nodes.py").write_text(script)
    return folder


def console_log():
    path = Path(tempfile.mkdtemp(dir=".")) / "minifier.log"
    path.write_text(
        '>> RuntimeError("no kernel for rank 4")\n'
        "Started off with 9 nodes\n"
        "Strategy: Truncate suffix (G: 4) (9 nodes, 2 inputs)\n"
        '>> RuntimeError("no kernel for rank 3")\n'
        "SUCCESS: Went from 9 to 5 nodes\n"
        "Strategy: Delta Debugging (G: 2) (5 nodes, 2 inputs)\n"
        "FAIL: Delta Debugging\n"
        "Strategy: Delta Debugging (G: 1) (5 nodes, 2 inputs)\n"
        '>> RuntimeError("no kernel for rank 2")\n'
        "SUCCESS: Went from 5 to 3 nodes\n"
    )
    return path


def sin_of_floats_backend(gm, inputs):
    """Only float32 trips it."""
    if has_sin(gm, inputs) and inputs[0].dtype == torch.float32:
        raise RuntimeError("no float32 kernel for sin")
    return gm.forward


def has_sin_but_holds_up_other_dtypes(gm, inputs):
    """The search changes no dtype of `x`, so only an explanation waits for the gate."""
    if inputs and inputs[0].dtype != torch.float32:
        gate.wait()
    return has_sin(gm, inputs)


def needs_exact_values(gm, inputs):
    """Wrong only for one number, which random inputs do not hold."""
    return lambda x: [out + (x == 12345).sum() * (x.numel() >= 500) for out in gm(x)]


def wrong_for_large_inputs(gm, inputs):
    return lambda x: [out + (x > 100) * torch.linspace(0, 3, x.numel()) for out in gm(x)]


def watched_loop():
    import graphmin_widget as gw

    model = torch.compile(lambda x: x.sin().exp(), backend=wrong_for_large_inputs)
    with gw.capture() as caught:
        for step in range(1, 51):
            model(torch.full((40,), 200.0 if step == 37 else 1.0))
    return caught


def aten_layers():
    from torch.fx.experimental.proxy_tensor import make_fx

    def layers(x):
        for _ in range(34):
            x = (x @ x.t()).relu().add(1).softmax(0) @ x
        return x.sin()

    return make_fx(layers)(x)


def has_softmax(gm, inputs):
    return any("softmax" in str(node.target) for node in gm.graph.nodes)


def plant_pass():
    import torch._inductor.config

    def drop_the_sign(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.neg.default):
            node.target = torch.ops.aten.abs.default

    torch._inductor.config.post_grad_custom_post_pass = drop_the_sign
