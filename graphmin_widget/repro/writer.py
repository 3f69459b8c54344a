"""Writes scripts, and runs the final one in a new process before saying that it reproduces."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from graphmin_widget.case import neutral_inputs
from graphmin_widget.case.case import Case
from graphmin_widget.case.values import tensor_values
from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.rate import Rate
from graphmin_widget.repro.naming import Anonymizer
from graphmin_widget.repro.repro_data import ReproData
from graphmin_widget.repro.script import Recipe, Script, script_for
from graphmin_widget.repro.source_names import renamed_in
from graphmin_widget.repro.verification import Launcher, in_new_interpreter, reproduces
from graphmin_widget.system.atomic_write import write_whole
from graphmin_widget.system.blobs import Blob

_CHECKED = "It reproduced in a new process."
_NOT_RUN = "Not verified: this script has not been run."
# Gives the case with stand-ins for the values that its failure does not need.
Neutralize = Callable[[Case, Failure], tuple[Case, Failure]]


@dataclass(frozen=True)
class Repro:
    """A script that was written. `note` says what is unusual about it, if anything."""

    path: Path
    verified: bool
    note: str
    text: str = field(repr=False)
    remains: str = field(default="", repr=False)  # what an anonymized script still shows
    failure: Failure | None = field(default=None, repr=False)  # with the script's own inputs

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Version:
    case: Case
    failure: Failure
    note: str = ""
    verified: bool = True


def with_stand_ins(case: Case, failure: Failure) -> tuple[Case, Failure]:
    """Replaces every value, without running anything."""
    return neutral_inputs.with_stand_ins(case, set(neutral_inputs.to_try(case))), failure


class ReproWriter:
    def __init__(
        self,
        recipe: Callable[[], Recipe],
        fresh: Launcher | None = None,
        neutralize: Neutralize = with_stand_ins,
    ) -> None:
        """`fresh` runs a script in a new interpreter, if that may be on another machine."""
        self._recipe, self._fresh, self._neutralize = recipe, fresh, neutralize
        self._chosen: dict[tuple[Case, Rate, bool], _Version] = {}

    def preview(
        self,
        case: Case,
        failure: Failure,
        save_as: Path | None = None,
        anonymizer: Anonymizer | None = None,
    ) -> str:
        recipe = replace(self._recipe(), anonymizer=anonymizer)
        script = script_for(case, failure, recipe, ReproData(save_as or Path("repro.py")))
        return _save(script, save_as, _NOT_RUN) if save_as else script.text(_NOT_RUN)

    def write_unchecked(
        self, path: Path, case: Case, failure: Failure, anonymizer: Anonymizer | None = None
    ) -> Repro:
        note = "This script is not verified: its graph has not been seen to fail here."
        return self._written(path, _Version(case, failure, note, verified=False), anonymizer)

    def save_checkpoint(self, path: Path, case: Case, failure: Failure, tensors: Path) -> None:
        _save(script_for(case, failure, self._recipe(), ReproData(path, tensors)), path)

    def write(
        self,
        path: Path,
        lineage: list[tuple[Case, Failure]],
        quick: Launcher | None = None,
        anonymizer: Anonymizer | None = None,
    ) -> Repro:
        """`lineage` is the result, then the checkpoints before it.

        `quick` starts a process that has torch loaded already. It is not used on the user's own
        code, which may depend on what has been imported.
        """
        recipe = replace(self._recipe(), anonymizer=anonymizer)
        best = lineage[0][0], recipe.rate, bool(anonymizer)
        if best not in self._chosen:
            self._chosen[best] = self._choose(lineage, recipe, quick)
        return self._written(path, self._chosen[best], anonymizer)

    def _written(self, path: Path, version: _Version, anonymizer: Anonymizer | None) -> Repro:
        recipe = replace(self._recipe(), anonymizer=anonymizer)
        script = script_for(version.case, version.failure, recipe, ReproData(path))
        remains = _what_remains(version.case, script) if anonymizer else ""
        notes = [_CHECKED if version.verified else "", version.note, remains]
        text = _save(script, path, " ".join(filter(None, notes)))
        return Repro(path, version.verified, version.note, text, remains, version.failure)

    def _choose(
        self, lineage: list[tuple[Case, Failure]], recipe: Recipe, quick: Launcher | None
    ) -> _Version:
        reason = "it did not fail in the same way in a new process"
        for version in self._versions(lineage):
            with tempfile.TemporaryDirectory(prefix="graphmin-") as folder:
                path = Path(folder, "repro.py")
                script = script_for(version.case, version.failure, recipe, ReproData(path))
                if script.missing:
                    reason = (
                        f"it needs your own {', '.join(script.missing)}, at the place marked TODO"
                    )
                    break
                _save(script, path)
                fresh = self._fresh or partial(in_new_interpreter, recipe.timeout)
                launch = quick if quick and script.is_pure_torch else fresh
                if recipe.anonymizer and not version.case.graph.has_values:
                    launch = partial(_with_old_names, launch, recipe.anonymizer)
                if reproduces(path, version.failure, launch):
                    return version
        note = f"This script is not verified: {reason}."
        return _Version(*self._neutralize(*lineage[0]), note, verified=False)

    def _versions(self, lineage: list[tuple[Case, Failure]]) -> Iterator[_Version]:
        """Yields the scripts to try, from the most readable to the closest to the original."""
        case, failure = lineage[0]
        yield (neutral := _Version(*self._neutralize(case, failure)))
        if neutral.case is not case:
            yield _Version(case, failure)
        # A predicate that rejects the script's graph will reject the earlier ones too.
        earlier = [] if failure.kind == "custom" else lineage[1:]
        for index in sorted({0, len(earlier) // 2, len(earlier) - 1}) if earlier else ():
            nodes = earlier[index][0].size.node_count
            note = f"The smallest graph did not, so this is an earlier checkpoint of {nodes} nodes."
            yield _Version(*self._neutralize(*earlier[index]), note)


def _with_old_names(launch: Launcher, anonymizer: Anonymizer, path: Path) -> tuple[int, str]:
    """The message that is looked for may hold one of the user's names."""
    status, output = launch(path)
    return status, renamed_in(output, {new: old for old, new in anonymizer.names.items()})


def _what_remains(case: Case, script: Script) -> str:
    real = sum(isinstance(value.content, Blob) for value in tensor_values(case.values))
    values = (
        f"Real values remain in {real} of its tensors" if real else "No real tensor values remain"
    )
    said = f"Names and paths were removed. {values}; sizes and constants are kept."
    if not case.graph.has_values:
        said = "Names and paths were removed. Imports, numbers and needed strings are kept."
    if script.has_own_code or "copy.deepcopy(saved" in script.body:
        return f"{said} It needs code or objects of your own, and those keep their names."
    return said


def _save(script: Script, path: Path, note: str = "") -> str:
    text = script.text(note)
    path.parent.mkdir(parents=True, exist_ok=True)
    script.data.save()
    write_whole(path, text.encode())
    return text
