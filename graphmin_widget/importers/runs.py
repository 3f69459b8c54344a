"""Tells apart the runs of PyTorch's minifier that have left their scripts in one folder.

The Dynamo minifier writes all its runs into one `checkpoints` folder, and no script names the run
that wrote it. The graphs are the best evidence, since copying a folder loses its files' times.
"""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from graphmin_widget.case.case import Case
from graphmin_widget.case.values import TensorValue
from graphmin_widget.importers.matching import untraced_name, without_operands
from graphmin_widget.system.blobs import Blob

_RUN_FOLDER = re.compile(r"run_(\d{4}(?:_\d+){6})-pid_\d+")
_SECONDS_TO_COPY = 1.0  # files that are closer in time may just have been copied in that order


def stamp_of(path: Path) -> str:
    """The time in the name of its run folder, or "" outside of one."""
    return "".join(_RUN_FOLDER.findall(str(path.absolute()))[-1:])


class Dump:
    """The features of a script that the smaller scripts of its run must have inherited."""

    def __init__(self, path: Path, case: Case) -> None:
        self.path, self.case, self.stamp = path, case, stamp_of(path)
        self.time = path.stat().st_mtime
        graph = case.graph
        # A checkpoint is named after the nodes that it was saved with, and fx's output node.
        stated = re.sub(r"\D", "", path.stem)
        self.saved_nodes = int(stated) - 1 if stated else len(graph.nodes)
        calls = [node for node in graph.nodes if node.is_call]
        self.words = {word for node in graph.nodes for word in (node.family, node.name)}
        self.names = {untraced_name(node.name) for node in graph.nodes}
        self.inputs = set(map(untraced_name, graph.placeholders))
        self.calls = list(map(without_operands, calls))
        self.edges = {
            (graph[operand].family, node.family)
            for node in calls
            for operand in node.operands
            if graph[operand].is_call
        }
        self.stored = {
            (untraced_name(name), value.content.key)
            for name, value in case.inputs.items()
            if isinstance(value, TensorValue) and isinstance(value.content, Blob)
        }


@dataclass
class MinifierRun:
    launcher: Dump | None
    checkpoints: list[Dump] = field(default_factory=list)  # largest first

    @property
    def dumps(self) -> list[Dump]:
        return [self.launcher, *self.checkpoints] if self.launcher else self.checkpoints

    @property
    def time(self) -> float:
        """An edit to one checkpoint does not make its run newer."""
        return median_low(dump.time for dump in self.checkpoints or self.dumps)

    def could_hold(self, dump: Dump) -> bool:
        """Tolerates a checkpoint that someone has edited a little."""
        first = self.dumps[0]
        if dump.case.settings.backend != first.case.settings.backend:
            return False
        if dump.stamp and dump.stamp < first.stamp:
            return False
        if self.began_after(dump) and self.misfits(dump):
            return False
        if not self.checkpoints:  # roughly, since tracing again renames nodes and opens layers
            calls = [node for node in dump.case.graph.nodes if node.is_call]
            known = sum(node.family in first.words or node.name in first.words for node in calls)
            return 2 * known >= len(calls)
        agreeing, differing = _compared_values(dump, self.checkpoints)
        if differing > agreeing:
            return False
        added_by_hand = max(0, len(dump.case.graph.nodes) - dump.saved_nodes)
        return self._foreign_calls(dump) <= 1 + added_by_hand

    def began_after(self, dump: Dump) -> bool:
        began = min(other.time for other in self.dumps)
        return not dump.stamp and began > dump.time + _SECONDS_TO_COPY

    def misfits(self, dump: Dump) -> int:
        """How many of its calls, edges, inputs and values are new to this run."""
        edges = dump.edges.difference(*(other.edges for other in self.dumps))
        inputs = dump.inputs.difference(*(other.names for other in self.dumps))
        _, values = _compared_values(dump, self.dumps)
        return self._foreign_calls(dump) + len(edges) + len(inputs) + values

    def _foreign_calls(self, dump: Dump) -> int:
        foreign = set(dump.calls).difference(*(other.calls for other in self.dumps))
        return sum(call in foreign for call in dump.calls)


def runs_among(checkpoints: list[Dump], launchers: list[Dump]) -> list[MinifierRun]:
    """Returns the runs that made one folder's checkpoints. `launchers` are newest first."""
    runs: list[MinifierRun] = []
    for dump in sorted(checkpoints, key=lambda dump: dump.saved_nodes, reverse=True):
        run = _likeliest_run(dump, runs, launchers)
        if not run.checkpoints:
            runs.append(run)
        run.checkpoints.append(dump)
    # A launcher may have been overwritten. Its checkpoints must not take another run's.
    for launcher in launchers:
        claims = [run for run in runs if run.launcher is launcher]
        claims.sort(key=lambda run: MinifierRun(launcher).misfits(run.checkpoints[0]))
        for run in claims[1:]:
            run.launcher = None
    return runs


def newest(runs: list[MinifierRun], last_written: Path | None) -> MinifierRun:
    """`last_written` is the checkpoint that `repro.py` is a copy of."""

    def later(one: MinifierRun, other: MinifierRun) -> MinifierRun:
        pair = (one, other)
        if all(run.dumps[-1].stamp for run in pair):
            return max(pair, key=lambda run: (run.dumps[-1].stamp, run.time))
        if one.checkpoints and other.checkpoints:
            for run in pair:
                if any(dump.path == last_written for dump in run.checkpoints):
                    return run
        if abs(one.time - other.time) > _SECONDS_TO_COPY:
            return max(pair, key=lambda run: run.time)
        # Each run tends to end by overwriting the smallest checkpoint.
        return max(pair, key=lambda run: (run.dumps[0].stamp, -run.dumps[-1].saved_nodes))

    return functools.reduce(later, runs)


def _likeliest_run(dump: Dump, runs: list[MinifierRun], launchers: list[Dump]) -> MinifierRun:
    def likelihood(run: MinifierRun) -> tuple[int, bool, str, float]:
        return -run.misfits(dump), not run.began_after(dump), run.dumps[0].stamp, run.time

    possible = [run for run in runs if run.could_hold(dump)]
    taken = [run.launcher for run in possible]
    new = (MinifierRun(launcher) for launcher in launchers if launcher not in taken)
    possible += [run for run in new if run.could_hold(dump)]
    return max(possible, key=likelihood, default=MinifierRun(None))


def _compared_values(dump: Dump, others: list[Dump]) -> tuple[int, int]:
    """How many of its stored inputs are also theirs, and how many have other values there."""
    if dump.stamp:  # the folder is better evidence, as retracing may reuse a name
        return 0, 0
    known = set[tuple[str, str]]().union(*(other.stored for other in others))
    names = {name for name, _ in known}
    return len(dump.stored & known), sum(name in names for name, _ in dump.stored - known)
