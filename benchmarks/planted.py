"""Plants a culprit in a real model's graph, and counts what each minifier spends to find it.

python -m benchmarks.planted [--seeds N] [--engines graphmin stock] [--out FILE]

The predicate only reads the graph, so the counts are the same on every machine.
"""

import argparse
import contextlib
import io
import itertools
import json
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from torch import fx
from torch._functorch import fx_minifier

import graphmin_widget as gw
from benchmarks.models import MODELS

ENGINES: dict[str, Callable[..., Any]] = {"graphmin": gw.minifier, "stock": fx_minifier.minifier}
CHAIN_LENGTHS = {"one": 1, "pair": 2, "chain": 4}
KINDS = (*CHAIN_LENGTHS, "apart")
QUERY_CAP = 1000
Row = dict[str, Any]


class OutOfQueries(BaseException):
    """Stops an engine at the cap."""


def operations(graph: fx.Graph) -> list[fx.Node]:
    return [n for n in graph.nodes if n.op == "call_function" and n.target is not operator.getitem]


def plant(graph: fx.Graph, kind: str, rng: random.Random) -> list[str]:
    """Two unrelated nodes, or a chain in which each node reads the next."""
    nodes = operations(graph)
    if kind == "apart":
        return [node.name for node in rng.sample(nodes, 2)]
    eligible = set(nodes)
    while True:
        chain = [rng.choice(nodes)]
        while len(chain) < CHAIN_LENGTHS[kind]:
            producers = [node for node in chain[-1].all_input_nodes if node in eligible]
            if not producers:
                break
            chain.append(rng.choice(producers))
        else:
            return [node.name for node in chain]


def race(engine: str, module: fx.GraphModule, inputs: Any, culprit: list[str], linked: bool) -> Row:
    queries: list[tuple[int, bool]] = []

    def fails(candidate: fx.GraphModule, _: Any) -> bool:
        if len(queries) == QUERY_CAP:
            raise OutOfQueries
        present = {node.name: node for node in operations(candidate.graph)}
        edges = itertools.pairwise(culprit) if linked else ()
        found = all(name in present for name in culprit) and all(
            present[producer] in present[user].all_input_nodes for user, producer in edges
        )
        queries.append((len(present), found))
        return found

    with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(OutOfQueries):
        ENGINES[engine](module, inputs, fails, dump_state=lambda *_: None)
    smallest = itertools.accumulate((n if found else queries[0][0] for n, found in queries), min)
    sizes = list(smallest)
    work = sum(size for size, _ in queries)
    return {
        "queries": len(queries),
        "work": work,
        "minimal": sizes[-1] == len(culprit),
        "sizes": sizes,
    }


def rows(seeds: int, engines: Sequence[str]) -> Iterator[Row]:
    graphs = {}
    for model, build in MODELS.items():
        torch.manual_seed(0)
        graphs[model] = build()
    for seed, model, kind in itertools.product(range(seeds), MODELS, KINDS):
        module, inputs = graphs[model]
        culprit = plant(module.graph, kind, random.Random(f"{model} {kind} {seed}"))
        scores = {e: race(e, module, inputs, culprit, kind != "apart") for e in engines}
        yield {"model": model, "kind": kind, "seed": seed, **scores}


def summary(results: list[Row]) -> dict[str, str]:
    engines = [engine for engine in ENGINES if engine in results[0]]

    def compared(field: str) -> str:
        means = {e: geometric_mean(row[e][field] for row in results) for e in engines}
        ratio = f" ({means['stock'] / means['graphmin']:.1f}x fewer)" if len(means) == 2 else ""
        return ", ".join(f"{engine} {mean:.1f}" for engine, mean in means.items()) + ratio

    minimal = (f"{e} {sum(row[e]['minimal'] for row in results)}/{len(results)}" for e in engines)
    return {
        "minimal results": ", ".join(minimal),
        "queries": compared("queries"),
        "operations compiled": compared("work"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES), default=list(ENGINES))
    parser.add_argument("--out", type=Path, help="write each case as a line of JSON")
    arguments = parser.parse_args()
    results = []
    for row in rows(arguments.seeds, arguments.engines):
        results.append(row)
        counts = "  ".join(f"{engine} {row[engine]['queries']:4}" for engine in arguments.engines)
        print(f"seed {row['seed']}  {row['model']:14}{row['kind']:6}{counts}", flush=True)
        if arguments.out:
            arguments.out.write_text("".join(f"{json.dumps(row)}\n" for row in results))
    for measure, figure in summary(results).items():
        print(f"{measure}: {figure}")


if __name__ == "__main__":
    main()
