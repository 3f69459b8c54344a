"""Runs a script under other Python interpreters, to see which versions of torch have the bug."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphmin_widget.arguments import BadArgument
from graphmin_widget.checks.failure import Failure, Verdict
from graphmin_widget.history.explanation import OnVersion
from graphmin_widget.repro import verification
from graphmin_widget.workers.executor import Executor

_ASK_VERSION = "import torch; print(torch.__version__)"
_ADVICE = 'Pass a list of Python programs that have torch, such as ["nightly/bin/python"].'


def interpreters(pythons: Any) -> dict[str, str]:
    """Checks the `pythons` argument. Returns the torch version of each, by its full path."""
    if isinstance(pythons, str | os.PathLike):
        pythons = [pythons]
    if not isinstance(pythons, Sequence):
        raise BadArgument("pythons", pythons, _ADVICE)
    return dict(map(_with_version, pythons))


def outcome(
    python: str, version: str, script: Path, failure: Failure, executor: Executor
) -> OnVersion:
    status, output = verification.in_interpreter(
        python, _environment(), executor.timeout, script, executor.confines
    )
    verdict: Verdict = "other"
    if verification.reproduces(script, failure, lambda _: (status or 0, output)):
        verdict = "same"
    elif status == 0:
        verdict = "passes"
    errors = (line for line in reversed(output.splitlines()) if "Error" in line.partition(":")[0])
    ending = next(errors, f"it ended with status {status}") if verdict == "other" else ""
    return OnVersion(version, verdict, "it timed out" if status is None else ending[:200])


def _with_version(python: Any) -> tuple[str, str]:
    found = isinstance(python, str | os.PathLike) and shutil.which(Path(python).expanduser())
    if not found:
        raise BadArgument("An item of pythons", python, f"There is no such program. {_ADVICE}")
    path = str(Path(found).absolute())  # following its link would leave the virtual environment
    asked = subprocess.run(
        [path, "-c", _ASK_VERSION],
        env=_environment(),
        cwd=Path(path).parent,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    if asked.returncode or not asked.stdout.split():
        raise BadArgument("An item of pythons", python, f"It cannot import torch. {_ADVICE}")
    return path, asked.stdout.split()[-1]


def _environment() -> dict[str, str]:
    """Without this process's search path, which would give it our torch."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
