"""Reads a folder of PyTorch's scripts as one timeline, from largest graph to smallest."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from graphmin_widget.case.case import Case
from graphmin_widget.case.source import function_source
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers import kinds, limits
from graphmin_widget.importers.matching import with_matching_names
from graphmin_widget.importers.reading import Reading, Step
from graphmin_widget.importers.runs import Dump, MinifierRun, newest, runs_among, stamp_of
from graphmin_widget.importers.script import Script, read_script
from graphmin_widget.importers.storages import Storages
from graphmin_widget.importers.syntax import listed

_MOST_LAUNCHERS = 16  # the newest; each takes time to read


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
        notes.append(
            "The run that looks newest is shown. The folder holds other graphs, which open by "
            f"their paths: {listed(others)}."
        )
    cases = with_matching_names([scripts.read[path].case for path in timeline])
    steps = (
        Step(_short(label(path)), replace(case, revision=number))
        for number, (path, case) in enumerate(zip(timeline, cases, strict=True))
    )
    checks = [scripts.read[path].check for path in timeline]
    check = next((check for check in checks if len(check.kinds) == 1), checks[0])
    return Reading(tuple(steps), check, tuple(notes))


class _Scripts:
    """Reads each file on first use. An unreadable file does not affect the others."""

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

    def dumps(self, paths: Iterable[Path]) -> Iterator[Dump]:
        return (Dump(path, self.read[path].case) for path in paths if self.opens(path))


def _timeline(paths: list[Path], scripts: _Scripts) -> list[Path]:
    """The scripts of the newest run. `paths` are newest first."""

    def named(name: str) -> Iterator[Dump]:
        return scripts.dumps(path for path in paths if path.name == name)

    launchers = list(itertools.islice(named(kinds.LAUNCHER), _MOST_LAUNCHERS))
    runs = [run for dumps in _checkpoints(paths, scripts) for run in runs_among(dumps, launchers)]
    checkpoints = {_identity(dump.case): dump.path for run in runs for dump in run.checkpoints}
    used = [run.launcher for run in runs]
    runs += [MinifierRun(launcher) for launcher in launchers if launcher not in used]
    repro = next(named(kinds.REPRO), None)
    if not runs:
        # Runnable graphs are unrelated to each other. If compiling failed, it failed on the last.
        only = repro or next(named(kinds.RUNNABLE), None)
        return [only.path] if only else []
    original = checkpoints.get(_identity(repro.case)) if repro else None
    run = newest(runs, original)
    first, *others = run.dumps
    if repro and not original and _is_next(repro, run):
        others.append(repro)
    identity = _identity(first.case)
    return [first.path, *(dump.path for dump in others if _identity(dump.case) != identity)]


def _checkpoints(paths: list[Path], scripts: _Scripts) -> Iterator[list[Dump]]:
    """Groups scripts by folder. Among timestamped run folders, only the newest is kept."""
    folders = defaultdict(list)
    for path in paths:
        if kinds.CHECKPOINT.fullmatch(path.name):
            folders[path.parent].append(path)
    latest = ""
    for folder in sorted(folders, key=stamp_of, reverse=True):
        stamp = stamp_of(folder)
        if (not stamp or stamp >= latest) and (dumps := list(scripts.dumps(folders[folder]))):
            latest = max(latest, stamp)
            yield dumps


def _is_next(repro: Dump, run: MinifierRun) -> bool:
    """True for a `repro.py` that is the run's result, though its checkpoint is gone."""
    is_smaller = repro.case.size[:2] < run.dumps[-1].case.size[:2]
    return is_smaller and run.could_hold(repro) and not run.began_after(repro)


def _identity(case: Case) -> tuple[str, str]:
    return function_source(case.graph).text, repr(list(case.inputs.values()))


def _notes(scripts: dict[str, Script]) -> list[str]:
    """Lists each note once, with its file names unless it applies to every file."""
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
