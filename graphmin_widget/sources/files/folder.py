"""A folder of PyTorch's scripts as one timeline, from the largest graph to the smallest."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from graphmin_widget.case.case import Case
from graphmin_widget.case.source import function_source
from graphmin_widget.errors import GraphminError
from graphmin_widget.sources.files import kinds, limits
from graphmin_widget.sources.files.matching import with_matching_names
from graphmin_widget.sources.files.reading import Reading, Step
from graphmin_widget.sources.files.script import Script, read_script
from graphmin_widget.sources.files.storages import Storages
from graphmin_widget.sources.files.syntax import listed


def read_folder(folder: Path) -> Reading:
    paths = sorted(kinds.scripts_in(folder), key=_in_natural_order, reverse=True)
    if len(paths) > limits.MOST_SCRIPTS:
        raise GraphminError(
            f"{folder} holds more than {limits.MOST_SCRIPTS} scripts. Give the folder of one run."
        )
    scripts = _Scripts()
    timeline = _timeline(paths, scripts)
    if not timeline:
        raise next(iter(scripts.errors.values()), None) or GraphminError(
            f"{folder} holds no run and none of PyTorch's scripts ({kinds.LAUNCHER}, "
            f"{kinds.REPRO}, {kinds.RUNNABLE}, checkpoints). Give a folder that does."
        )

    def label(path: Path) -> str:
        return path.relative_to(folder).as_posix()

    seen = {_identity(scripts.read[path].case) for path in timeline}
    is_copy = {path for path, script in scripts.read.items() if _identity(script.case) in seen}
    others = [label(p) for p in paths if p not in is_copy and p not in scripts.passed_over]
    notes = [
        *_notes({_short(label(path)): scripts.read[path] for path in timeline}),
        *(f"{error} It is left out." for error in scripts.errors.values()),
    ]
    if others:
        notes.append(f"The folder holds other graphs, which open by their paths: {listed(others)}.")
    cases = with_matching_names([scripts.read[path].case for path in timeline])
    steps = (
        Step(_short(label(path)), replace(case, revision=number))
        for number, (path, case) in enumerate(zip(timeline, cases, strict=True))
    )
    checks = [scripts.read[path].check for path in timeline]
    check = next((check for check in checks if len(check.kinds) == 1), checks[0])
    return Reading(tuple(steps), check, tuple(notes))


class _Scripts:
    """Reads each file when it is first needed. One that cannot be read spoils no other."""

    def __init__(self) -> None:
        self.read: dict[Path, Script] = {}
        self.errors: dict[Path, GraphminError] = {}
        self.passed_over: set[Path] = set()
        self._storages = Storages()

    def opens(self, path: Path) -> bool:
        if path not in self.read and path not in self.passed_over:
            try:
                text = kinds.text_of(path)
                if kinds.has_pytorchs_name(path) or kinds.is_script(text):
                    self.read[path] = read_script(path, text, self._storages)
            except GraphminError as error:
                self.errors[path] = error
            if path not in self.read:
                self.passed_over.add(path)
        return path in self.read


def _timeline(paths: list[Path], scripts: _Scripts) -> list[Path]:
    """`paths` are newest first. Launching the minifier starts a run folder of its own."""

    def named(name: str) -> list[Path]:
        return [path for path in paths if path.name == name]

    def case(path: Path) -> Case:
        return scripts.read[path].case

    timeline = _checkpoints(paths, scripts)
    for path in filter(scripts.opens, named(kinds.REPRO)):
        last = timeline and case(timeline[-1])
        if not last or (case(path).size[:2] < last.size[:2] and _is_part(case(path), last)):
            timeline.append(path)
            break
    launchers = filter(scripts.opens, named(kinds.LAUNCHER))
    launcher = next(
        (p for p in launchers if not timeline or _is_part(case(timeline[0]), case(p))), None
    )
    if launcher:
        first = _identity(case(launcher))
        return [launcher, *(path for path in timeline if _identity(case(path)) != first)]
    # Runnable graphs are not steps of one another. If compiling failed, it was on the last.
    runnable = None if timeline else next(filter(scripts.opens, named(kinds.RUNNABLE)), None)
    return [runnable] if runnable else timeline


def _checkpoints(paths: list[Path], scripts: _Scripts) -> list[Path]:
    """Those of the newest run that got anywhere."""
    runs = defaultdict(list)
    for path in paths:
        if kinds.CHECKPOINT.fullmatch(path.name):
            runs[path.parent].append(path)
    for run in sorted(runs.values(), key=lambda run: len(run) == 1):
        if readable := list(filter(scripts.opens, run)):
            return sorted(readable, key=lambda p: scripts.read[p].case.size.nodes, reverse=True)
    return []


def _is_part(small: Case, large: Case) -> bool:
    """Roughly, since tracing again renames nodes and opens layers."""
    known = {word for node in large.graph.nodes for word in (node.family, node.name)}
    calls = [node for node in small.graph.nodes if node.is_call]
    found = sum(node.family in known or node.name in known for node in calls)
    return 2 * found >= len(calls) and small.settings.backend == large.settings.backend


def _identity(case: Case) -> tuple[str, str]:
    return function_source(case.graph).text, repr(list(case.inputs.values()))


def _notes(scripts: dict[str, Script]) -> list[str]:
    """Each once, and with the names of its files unless it holds for all."""
    holders = defaultdict(list)
    for label, script in scripts.items():
        for note in script.notes:
            holders[note].append(label)
    return [
        note if len(labels) == len(scripts) else f"{listed(labels, 3)}: {note}"
        for note, labels in holders.items()
    ]


def _short(label: str) -> str:
    return label.rpartition("minifier/")[2]


def _in_natural_order(path: Path) -> list[str]:
    """Run folders are named by their time, and graphs by a count."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), part) for part in path.parts]
