"""Replays recorded runs as if N workers had run them, to see where more workers stop helping.

python -m benchmarks.look_ahead [RUN_FOLDER ...] [--planted MODEL ...] [--real BUG ...]

A real run counts each attempt's recorded seconds. A planted culprit's check compiles nothing, so
each of its attempts counts the same, and its figures are the same on every machine.
"""

import argparse
import itertools
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import torch
from torch._inductor import config

import graphmin_widget as gw
from benchmarks import planted
from benchmarks.bugs import BUGS
from benchmarks.hosts import bury
from benchmarks.models import MODELS

WORKERS = (2, 4, 8, 16, 32, 1000)
# The cost of each attempt, and whether the search went on from its candidate.
Record = list[tuple[float, bool]]


def replayed(record: Record, workers: int) -> float:
    """An attempt starts once the one `workers` places before it has its verdict. Verdicts come in
    order, and going on from a candidate throws away all that was started after it."""
    now, verdicts = 0.0, [0.0] * workers
    for cost, went_on in record:
        now = max(now, verdicts[-workers] + cost)
        verdicts += [now] * (workers if went_on else 1)
    return now


def record_of(minimizer: gw.Minimizer, timed: bool = True) -> Record:
    return [(a.seconds if timed else 1.0, a.verdict == "same") for a in minimizer.history]


def _recorded(model: object, inputs: object, timed: bool, **keywords: object) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        minimizer = gw.Minimizer(model, inputs, run_dir=folder, **keywords)
        minimizer.run()
        minimizer.close()
        return record_of(minimizer, timed)


def _planted(model: str) -> list[Record]:
    torch.manual_seed(0)
    module, inputs = MODELS[model]()
    records = []
    for kind in planted.KINDS:
        culprit = planted.plant(module.graph, kind, random.Random(f"{model} {kind} 0"))
        edges = list(itertools.pairwise(culprit)) if kind != "apart" else []

        def fails(candidate, _, culprit=culprit, edges=edges):
            nodes = {node.name: node for node in planted.operations(candidate.graph)}
            return nodes.keys() >= set(culprit) and all(
                nodes[producer] in nodes[user].all_input_nodes for user, producer in edges
            )

        records.append(_recorded(module, inputs, False, check=fails))
    return records


def _real(name: str) -> Record:
    bug = BUGS[name]
    with (
        config.patch(bug.config or {}),
        torch.set_grad_enabled(bug.settings.get("backward", False)),
    ):
        return _recorded(*bury(bug), True, workers=1, **bug.settings)


def _print(name: str, records: Sequence[Record]) -> None:
    attempts = [went_on for record in records for _, went_on in record]
    gains = (geometric_mean(replayed(r, 1) / replayed(r, n) for r in records) for n in WORKERS)
    cells = [name, len(attempts), sum(attempts), *(f"{gain:.2f}" for gain in gains)]
    print("", *cells, "", sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--planted", nargs="+", choices=list(MODELS), default=[])
    parser.add_argument("--real", nargs="+", choices=list(BUGS), default=[])
    arguments = parser.parse_args()
    print("", "run", "attempts", "kept the failure", *WORKERS, "", sep=" | ")
    for path in arguments.runs:
        _print(path.name, [record_of(gw.load(path))])
    for model in arguments.planted:
        _print(model, _planted(model))
    for name in arguments.real:
        _print(name, [_real(name)])


if __name__ == "__main__":
    main()
