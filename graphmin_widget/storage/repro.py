"""Writes scripts, and runs the final one in a new process before saying that it reproduces."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graphmin_widget.case.blobs import Blob
from graphmin_widget.case.case import Case
from graphmin_widget.case.structure import map_leaves
from graphmin_widget.case.values import MOST_IN_A_LITERAL, TensorValue
from graphmin_widget.checks.deaths import cause_of
from graphmin_widget.checks.failure import Failure, skeleton
from graphmin_widget.storage.script import Recipe, Script, script_for
from graphmin_widget.storage.stash import Stash

_TIME_TO_START = 120
_CHECKED = "It reproduced in a new process."


@dataclass(frozen=True)
class Repro:
    """A script that was written. `note` says what is unusual about it, if anything."""

    path: Path
    verified: bool
    note: str
    text: str = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Version:
    case: Case
    failure: Failure
    note: str = ""
    verified: bool = True


class ReproWriter:
    def __init__(self, recipe: Callable[[], Recipe]) -> None:
        self._recipe = recipe
        self._chosen: dict[Case, _Version] = {}

    def preview(self, case: Case, failure: Failure) -> str:
        script = script_for(
            _with_random_inputs(case), failure, self._recipe(), Stash(Path("repro.py"))
        )
        return script.text("Not verified: this script has not been run.")

    def save_checkpoint(self, path: Path, case: Case, failure: Failure, tensors: Path) -> None:
        _save(script_for(case, failure, self._recipe(), Stash(path, tensors)), path)

    def write(self, path: Path, line: list[tuple[Case, Failure]]) -> Repro:
        """`line` is the result, then the checkpoints before it."""
        best = line[0][0]
        if best not in self._chosen:
            self._chosen[best] = self._choose(line)
        version = self._chosen[best]
        script = script_for(version.case, version.failure, self._recipe(), Stash(path))
        text = _save(
            script, path, " ".join(filter(None, [_CHECKED * version.verified, version.note]))
        )
        return Repro(path, version.verified, version.note, text)

    def _choose(self, line: list[tuple[Case, Failure]]) -> _Version:
        reason = "it did not fail in the same way in a new process"
        for version in _versions(line):
            with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
                path = Path(folder, "repro.py")
                script = script_for(version.case, version.failure, self._recipe(), Stash(path))
                if script.missing:
                    reason = (
                        f"it needs your own {', '.join(script.missing)}, at the place marked TODO"
                    )
                    break
                _save(script, path)
                if _reproduces(path, version.failure, self._recipe().timeout):
                    return version
        return _Version(*line[0], f"This script is not verified: {reason}.", verified=False)


def _versions(line: list[tuple[Case, Failure]]) -> Iterator[_Version]:
    """From the most readable to the most faithful."""
    case, failure = line[0]
    if (random := _with_random_inputs(case)) is not case:
        yield _Version(random, failure)
    yield _Version(case, failure)
    # A predicate that rejects the script's graph will reject the earlier ones too.
    earlier = [] if failure.kind == "custom" else line[1:]
    for index in sorted({0, len(earlier) // 2, len(earlier) - 1}) if earlier else ():
        nodes = earlier[index][0].size.nodes
        note = f"The smallest graph did not, so this is an earlier checkpoint, with {nodes} nodes."
        yield _Version(*earlier[index], note)


def _with_random_inputs(case: Case) -> Case:
    """For a search that stopped before it had tried that itself."""

    def random(value: Any) -> Any:
        is_recorded = isinstance(value, TensorValue) and isinstance(value.content, Blob)
        is_large = is_recorded and value.storage_numel > MOST_IN_A_LITERAL
        if is_large and value.spec.dtype.is_floating_point and value.spec.dtype.itemsize > 1:
            return replace(value, content="randn")
        return value

    inputs = map_leaves(random, case.inputs)
    return case if inputs == case.inputs else replace(case, inputs=inputs)


def _save(script: Script, path: Path, note: str = "") -> str:
    text = script.text(note)
    path.parent.mkdir(parents=True, exist_ok=True)
    script.stash.save()
    path.write_text(text, encoding="utf-8")
    return text


def _reproduces(path: Path, failure: Failure, timeout: float) -> bool:
    # With this process's search path, for a script that imports the user's own module.
    paths = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            status = subprocess.run(
                [sys.executable, path.name],
                cwd=path.parent,
                env=os.environ | {"PYTHONPATH": paths},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=timeout + _TIME_TO_START,
            ).returncode
        except subprocess.TimeoutExpired:
            return False
        log.seek(0)
        output = log.read()
    if failure.kind == "crash":
        return failure.identity == (cause_of(status),)
    if failure.kind == "hang":
        return status != 0 and "Timeout (" in output
    # A traceback quotes the script, and the script holds the words that are looked for.
    own_lines = {line.strip() for line in path.read_text(encoding="utf-8").splitlines()}
    said = "\n".join(line for line in output.splitlines() if line.strip() not in own_lines)
    return (status != 0 or failure.identity[:1] == ("stderr",)) and failure.headline in skeleton(
        said
    )
