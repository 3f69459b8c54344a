"""What the tool itself costs, in time and in memory.

python -m benchmarks.overheads [MEASURE ...]
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import fx

import graphmin_widget as gw

_ROOT = str(Path(__file__).parents[1])


def _chain(length: int) -> fx.GraphModule:
    graph = fx.Graph()
    node = graph.placeholder("x")
    for index in range(length):
        node = graph.create_node("call_function", torch.sin, (node,), name=f"n{index}")
    graph.output((node,))
    return fx.GraphModule({}, graph)


def _calls(module: fx.GraphModule) -> set[str]:
    return {node.name for node in module.graph.nodes if node.op == "call_function"}


def _shrink(module: fx.GraphModule, inputs: list[torch.Tensor]) -> tuple[float, int]:
    """Median seconds, and queries, for the whole of `minifier` with a trivial predicate."""
    names = [node.name for node in module.graph.nodes if node.op == "call_function"]
    culprit, times = names[len(names) * 3 // 5], []
    queries: list[None] = []

    def fails(candidate: fx.GraphModule, _: Any) -> bool:
        queries.append(None)
        return culprit in _calls(candidate)

    for _ in range(3):
        queries.clear()
        start = time.perf_counter()
        gw.minifier(module, inputs, fails, lambda *_: None)
        times.append(time.perf_counter() - start)
    return statistics.median(times), len(queries)


def own_time() -> str:
    def milliseconds(module: fx.GraphModule, inputs: list[torch.Tensor]) -> str:
        seconds, queries = _shrink(module, inputs)
        return f"{1000 * seconds / queries:.0f} ms"

    on_a_chain = milliseconds(_chain(3000), [torch.ones(4)])
    from benchmarks.models import llama  # after the chain, since it loads transformers

    return f"{on_a_chain} a query on a chain, {milliseconds(*llama())} on Llama"


def growth() -> str:
    large, small = (_shrink(_chain(length), [torch.ones(4)])[0] for length in (30_000, 3000))
    return f"{large / small:.1f}x the time"


def _wide(width: int) -> fx.GraphModule:
    """Every call is an output, and has a constant for the page to hide."""
    graph = fx.Graph()
    x = graph.placeholder("x")
    calls = [
        graph.create_node("call_function", torch.mul, (x, index + 0.5), name=f"n{index}")
        for index in range(width)
    ]
    graph.output(tuple(calls))
    return fx.GraphModule({}, graph)


def page_growth() -> str:
    """`write_html` on ten times the nodes, in CPU time."""

    def seconds(module: fx.GraphModule) -> float:
        with tempfile.TemporaryDirectory() as folder:
            m = gw.Minimizer(module, torch.ones(4), check=lambda *_: True, run_dir=folder)
            times = []
            for _ in range(3):
                start = time.process_time()
                m.result.write_html(Path(folder, "run.html"))
                times.append(time.process_time() - start)
            m.close()
        return statistics.median(times)

    def ratio(make: Callable[[int], fx.GraphModule]) -> str:
        small, large = seconds(make(3000)), seconds(make(30_000))
        return f"{large / small:.1f}x the time ({large:.2f} s against {small:.2f} s)"

    return f"{ratio(_wide)} on a wide graph, {ratio(_chain)} on a chain"


def isolation() -> str:
    """The same Inductor queries in both places, with their C++ already in the cache."""

    def model(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        x = torch.relu(x)
        for _ in range(6):
            x = torch.nn.functional.layer_norm((x @ w).sin() + x, (16,)).softmax(-1)
        return x

    def seconds(workers: int) -> float:
        options = {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
        inputs = torch.randn(8, 16), torch.randn(16, 16)
        with tempfile.TemporaryDirectory() as folder:
            m = gw.Minimizer(model, inputs, options=options, workers=workers, run_dir=folder)
            start = time.perf_counter()
            for _ in range(8):
                m.step("truncate_suffix", 2)
            elapsed = time.perf_counter() - start
            m.close()
        return elapsed / 8

    seconds(0)
    isolated, in_process = seconds(1), seconds(0)
    return f"{isolated / in_process:.2f}x ({isolated:.2f} s against {in_process:.2f} s)"


def second_worker() -> str:
    """Each query spins for 0.3 CPU seconds. The culprits are four linked nodes among 200."""

    def fails(candidate: fx.GraphModule, _: Any) -> bool:
        end = time.process_time() + 0.3
        while time.process_time() < end:
            pass
        return {"n120", "n121", "n122", "n123"} <= _calls(candidate)

    def seconds(workers: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            m = gw.Minimizer(
                _chain(200), torch.ones(1), check=fails, workers=workers, run_dir=folder
            )
            start = time.perf_counter()
            m.run()
            return time.perf_counter() - start

    one, two = seconds(1), seconds(2)
    return f"{one / two:.2f}x as fast ({one:.1f} s against {two:.1f} s)"


_HEAVY = """
import torch
layers = [torch.nn.Linear(4096, 4096, bias=False) for _ in range(16)]
model = torch.nn.Sequential(*layers[:9], torch.nn.ReLU(), *layers[9:]).requires_grad_(False)
x, options = torch.randn(8, 4096), {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}
"""


def _peak_memory(source: str) -> float:
    """In GiB: the most that the proportional set sizes of all its processes ever add up to."""
    peak = 0
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONPATH": _ROOT}
        child = psutil.Popen([sys.executable, "-c", source], cwd=folder, env=env)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            time.sleep(0.05)
    assert child.returncode == 0
    return peak / 2**30


def memory() -> str:
    plain = _peak_memory(_HEAVY + "torch.compile(model, options=options)(x)")
    shrink = _HEAVY + "import graphmin_widget as gw; gw.minimize(model, x, options=options"
    ours, alone = (_peak_memory(shrink + ending) for ending in (")", ", workers=0)"))
    return (
        f"a plain run ({plain:.2f} GiB) plus {ours - plain:.2f}x the weights, "
        f"or {alone - plain:.2f}x with workers=0"
    )


def import_time() -> str:
    def seconds(statement: str) -> float:
        source = f"import time, torch; t = time.time(); {statement}; print(time.time() - t)"
        command = [sys.executable, "-c", source]
        return statistics.median(
            float(subprocess.check_output(command, cwd=_ROOT)) for _ in range(3)
        )

    package, engine = seconds("import graphmin_widget"), seconds("import graphmin_widget.api")
    return f"{package:.3f} s, and {engine:.2f} s with the engine"


MEASURES: dict[str, Callable[[], str]] = {
    measure.__name__: measure
    for measure in (isolation, second_worker, own_time, growth, page_growth, memory, import_time)
}


def main() -> None:
    for name in sys.argv[1:] or MEASURES:
        print(f"{name}: {MEASURES[name]()}", flush=True)


if __name__ == "__main__":
    main()
