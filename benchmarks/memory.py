"""Whether memory and open files grow with the number of queries.

python -m benchmarks.memory [--queries N] [WAY ...]
"""

import argparse
import contextlib
import gc
import subprocess
import sys
import tempfile
from typing import Any

import psutil
import torch
from torch import fx

import graphmin_widget as gw

_WARM_UP = 100


def _model(x: torch.Tensor) -> torch.Tensor:
    return x.sin().relu()


def _has_relu(gm: fx.GraphModule, _: Any) -> Any:
    return any(node.target == "relu" for node in gm.graph.nodes)


def _rejects_relu(gm: fx.GraphModule, inputs: Any) -> Any:
    if _has_relu(gm, inputs):
        raise NotImplementedError("relu")
    return gm


WAYS: dict[str, dict[str, Any]] = {
    "predicate": {"check": _has_relu},
    "compiled": {"backend": _rejects_relu, "workers": 0},
    "forked": {"check": _has_relu, "workers": 1},
}


def _usage() -> list[tuple[float, int]]:
    """MiB resident and open files, for this process and then any server."""
    gc.collect()
    processes = [psutil.Process(), *psutil.Process().children()]
    return [(process.memory_info().rss / 2**20, process.num_fds()) for process in processes]


def growth(way: str, queries: int) -> str:
    """Each query is an attempt that the history keeps."""
    with tempfile.TemporaryDirectory() as folder:
        graph = fx.symbolic_trace(_model)
        minimizer = gw.Minimizer(graph, [torch.ones(8)], run_dir=folder, **WAYS[way])
        with contextlib.closing(minimizer):
            readings = []
            for count in (_WARM_UP, queries):
                for _ in range(count):
                    minimizer.try_removing(["relu"])
                readings.append(_usage())
    return "; ".join(
        f"{name} {before[0]:.1f} to {after[0]:.1f} MiB, {before[1]} to {after[1]} open files"
        for name, before, after in zip(("caller", "server"), *readings, strict=False)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=list(WAYS))
    parser.add_argument("--queries", type=int, default=2000)
    options = parser.parse_args()
    if len(options.ways) == 1:
        print(f"{options.ways[0]}: {growth(options.ways[0], options.queries)}", flush=True)
        return
    for way in options.ways:  # each in a process of its own
        command = ["-m", "benchmarks.memory", way, f"--queries={options.queries}"]
        subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
