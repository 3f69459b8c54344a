import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import torch
from torch import fx

from graphmin_widget.capturing import fx_graphs
from graphmin_widget.capturing.call import call_of
from graphmin_widget.checks.check import Check
from graphmin_widget.reduce.oracle import Oracle
from graphmin_widget.runtime.program import Program
from graphmin_widget.targets import target_of

ROOT = Path(__file__).parents[1]


def calls(gm):
    return [node for node in gm.graph.nodes if node.op.startswith("call")]


def operators(gm):
    """Without tuple indexing, and without namespaces or overloads."""
    names = (getattr(n.target, "__name__", n.target).split(".")[0] for n in calls(gm))
    return [name for name in names if name != "getitem"]


def has(*wanted):
    return lambda gm, _: set(wanted) <= set(operators(gm))


def has_nodes(*names):
    return lambda gm, _: set(names) <= {node.name for node in calls(gm)}


def chain(length):
    """sin, sin_1, … of one input."""

    def model(x):
        for _ in range(length):
            x = torch.sin(x)
        return x

    return fx.symbolic_trace(model), [torch.randn(4)]


def case_of(model, *inputs):
    gm = model if isinstance(model, fx.GraphModule) else fx.symbolic_trace(model)
    return Oracle(Check()).surveyed(fx_graphs.case_of(call_of(gm, inputs, None), None))


def run_eagerly(case):
    with (program := Program(case)).loaded():
        return program.run(program.function)


def run_compiled(case):
    """As a query does it."""
    target = target_of(case.settings)
    with (
        (program := Program(case, target.source(case))).loaded(),
        target.compiling(lambda _: None, lambda _: None),
    ):
        compiled = program.evaluate(target.expression)
        return [program.run(compiled, target.uses_dynamo) for _ in range(target.calls)][-1]


def rejects_relu(gm, example_inputs):
    for module in gm.modules():
        for node in getattr(getattr(module, "graph", None), "nodes", ()):
            if "relu" in str(node.target):
                raise NotImplementedError(f"cannot compile {node.name}")
    return gm


def breaks_relu(gm, example_inputs):
    for node in gm.graph.nodes:
        if node.target is torch.relu:
            node.target = torch.abs
    gm.recompile()
    return gm


def said(report, key):
    """The values that a test's job emitted as (key, value)."""
    return [value for name, value in report.all(tuple) if name == key]


def gone(pids):
    """True once none of these processes runs, within 20 s."""

    def runs(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while any(map(runs, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(runs, pids))


def run_script(path, **env):
    """Runs it from another folder, with a clean search path. Gives (status, output)."""
    assert not re.search(r"(import|from) graphmin", Path(path).read_text())
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        [sys.executable, Path(path).resolve()],
        cwd=Path(path).resolve().anchor,
        env=clean | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stdout + done.stderr


def run_python(source, **options):
    Path("user.py").write_text(source)
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, "user.py"], env=env, capture_output=True, text=True, timeout=300, **options
    )
