"""Converts command-line options to the keywords of `Minimizer`."""

import functools
import importlib
import operator
import runpy
import shlex
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from graphmin_widget.cli.output import UsageError
from graphmin_widget.errors import GraphminError


@dataclass(frozen=True)
class Copy:
    """Where `--output` writes the script, and how."""

    path: Path | None
    anonymize: bool

    def __post_init__(self) -> None:
        if self.anonymize and not self.path:
            raise UsageError("--anonymize applies to the script of --output, so pass that too.")


@dataclass(frozen=True)
class Keywords:
    backend: str | None = None
    check: str | None = None
    match: str | None = None
    setup: str | None = None
    device: str | None = None
    workers: int | None = None
    timeout: float | None = None
    run_dir: Path | None = None
    trust: bool = False
    dynamic: bool | None = None
    backward: bool | None = None
    scheduler: str | None = None
    unconfined: bool = False
    finding: int | None = None

    @staticmethod
    def among(options: dict[str, Any]) -> "Keywords":
        """Picks these options out of all of a command's parameters."""
        return Keywords(**{f.name: options[f.name] for f in fields(Keywords) if f.name in options})

    def resolved(self) -> dict[str, Any]:
        """Returns the keywords that were given, with the user's own functions loaded."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name in self._own_functions():
            given[name] = _loaded(name, given[name])
        if self.backend == "none":
            given["backend"] = None
        if "check" in given or "match" in given:
            given["check"] = _check(given.get("check", "auto"), given.pop("match", None))
        if self.workers == 0 and self.check in ("crash", "hang"):
            raise UsageError(f"A {self.check} would take this process down. Leave out --workers 0.")
        if address := given.pop("scheduler", None):
            if self.workers is not None:
                raise UsageError("A cluster has its own workers. Leave out --workers.")
            given["workers"] = _client(address)
        return given

    def to_resume(self, run_dir: str, backend: Any) -> str:
        """Returns the `graphmin resume` command, with the options that a run does not store."""
        again = {name: getattr(self, name) for name in self._own_functions()}
        if callable(backend):
            again.setdefault("backend", f"FILE.py:{getattr(backend, '__name__', 'NAME')}")
        if self.workers is not None:
            again["workers"] = str(self.workers)
        if self.scheduler:
            again["scheduler"] = self.scheduler
        if "check" in again and self.match:
            again["match"] = self.match
        options = [word for name, value in again.items() for word in (f"--{name}", value)]
        options += [f"--{name}" for name in ("trust", "unconfined") if getattr(self, name)]
        if self.finding and Path(run_dir).parent.name != "findings":
            options += ["--finding", str(self.finding)]
        return shlex.join(["graphmin", "resume", run_dir, *options])

    def _own_functions(self) -> list[str]:
        named = [name for name in ("backend", "check") if ":" in (getattr(self, name) or "")]
        return [*named, "setup"] if self.setup else named


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise GraphminError("--scheduler needs Dask. Install graphmin-widget[dask].") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GraphminError(f"No Dask scheduler answers at {address} ({error}).") from None


def _check(check: Any, match: str | None) -> Any:
    from graphmin_widget.checks.kinds import check_of

    if check == "auto" and match is None:
        return check
    try:
        return check_of(check) if match is None else replace(check_of(check), match=match)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _loaded(option: str, reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not (place and name):
        raise UsageError(f"--{option} takes FILE.py:NAME or MODULE:NAME, and not {reference!r}.")
    first, _, rest = name.partition(".")
    try:
        members = _members(Path(place).resolve()) if place.endswith(".py") else _imported(place)
        if first not in members:
            raise LookupError(f"{place} defines no {first}")
        return operator.attrgetter(rest)(members[first]) if rest else members[first]
    except (Exception, SystemExit) as error:
        raise GraphminError(
            f"Cannot load --{option} {reference} ({type(error).__name__}: {error}). Name a "
            "function in a file that can be imported without starting its work."
        ) from None


@functools.cache
def _members(path: Path) -> dict[str, Any]:
    sys.path.append(str(path.parent))
    return runpy.run_path(str(path))


def _imported(module: str) -> dict[str, Any]:
    sys.path.append(str(Path.cwd()))
    return vars(importlib.import_module(module))
