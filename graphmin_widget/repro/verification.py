"""Runs a script in a new process, and says whether it failed as the search did."""

import contextlib
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from graphmin_widget.checks.failure import Failure
from graphmin_widget.checks.kinds import KINDS
from graphmin_widget.checks.report import Emit
from graphmin_widget.system import confinement, processes
from graphmin_widget.system.output_limit import OutputPipe
from graphmin_widget.workers import scratch

TIME_TO_START = 120
# Runs the script at a path; returns its exit status and what it printed.
Launcher = Callable[[Path], tuple[int, str]]


@dataclass(frozen=True)
class ScriptEnded:
    """A script that a worker ran has ended."""

    status: int
    output: str = ""


def in_new_interpreter(timeout: float, path: Path, confines: bool = False) -> tuple[int, str]:
    # With this process's search path, for a script that imports the user's own module.
    paths = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    environment = os.environ | {"PYTHONPATH": paths}
    status, output = in_interpreter(sys.executable, environment, timeout, path, confines)
    return status or 0, output


def in_interpreter(
    python: str, environment: dict[str, str], timeout: float, path: Path, confines: bool
) -> tuple[int | None, str]:
    """The status is None if the script ran out of time."""
    with (
        contextlib.closing(OutputPipe()) as pipe,
        tempfile.TemporaryDirectory(prefix="graphmin-") as temporary,
    ):
        command = [python, path.name]
        if confines and confinement.is_possible():
            writable, variables = scratch.surroundings(Path(temporary))
            command = confinement.command([path.parent, *writable], command)
            environment = environment | variables
        streams = {"stdout": pipe.descriptor, "stderr": pipe.descriptor}
        process = processes.start(
            command, environment, cwd=path.parent, stdin=subprocess.DEVNULL, **streams
        )
        try:
            status = process.wait(timeout + TIME_TO_START)
        except subprocess.TimeoutExpired:
            return None, ""
        finally:
            processes.kill_tree(process)
        return status, pipe.take().decode(errors="replace")


def in_workers_interpreter(timeout: float, path: Path, emit: Emit) -> None:
    """The job that runs `in_new_interpreter` on a cluster worker."""
    emit(ScriptEnded(*in_new_interpreter(timeout, path)))


def as_main(path: Path, emit: Emit) -> None:
    """The job that runs a script in a new fork of the server, with none of the user's state."""
    folder = scratch.folder() / f"script-{os.getpid()}"  # it may write beside itself
    os.chdir(shutil.copytree(path.parent, folder))
    path, sys.argv = folder / path.name, [path.name]
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as stop:
        print(stop.code, file=sys.stderr)
        emit(ScriptEnded(int(bool(stop.code))))
    except Exception:
        emit(ScriptEnded(1, traceback.format_exc()))


def reproduces(path: Path, failure: Failure, launch: Launcher) -> bool:
    status, output = launch(path)
    # A traceback quotes the script, and the script holds the words that are looked for.
    own_lines = {line.strip() for line in path.read_text(encoding="utf-8").splitlines()}
    said = "\n".join(line for line in output.splitlines() if line.strip() not in own_lines)
    return KINDS[failure.kind].is_shown_by(failure, status, said)
