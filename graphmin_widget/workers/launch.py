"""Starts a clean Python that imports what this one does. It never re-runs the user's script."""

import contextlib
import os
import secrets
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

import psutil

from graphmin_widget.errors import GraphminError
from graphmin_widget.system import orphan_processes

_PACKAGE_ROOT = str(Path(__file__).parents[2])
_marks = weakref.WeakKeyDictionary[object, str]()  # what each process's descendants inherit


def environment() -> dict[str, str]:
    # Inductor sets the private ones for its own process, and pytest changes its own per test.
    skipped = ("_TORCHINDUCTOR", "PYTEST_CURRENT_TEST")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(skipped)}
    paths = [str(Path(path).absolute()) for path in sys.path if isinstance(path, str)]
    return inherited | {"PYTHONPATH": os.pathsep.join(dict.fromkeys([*paths, _PACKAGE_ROOT]))}


def python(
    module: str,
    arguments: list[str],
    output: int,
    variables: dict[str, str] | None = None,
    **options: Any,
) -> "subprocess.Popen[bytes]":
    """In its own session, so that Ctrl-C and kernel interrupts reach only the caller."""
    mark = secrets.token_hex(8)
    # A quarter of the time to import torch goes to the collector. `warmth` turns it on again.
    program = f"import gc; gc.disable(); from {module} import main; main()"
    process = subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", program, *arguments],
        env=environment() | (variables or {}) | {orphan_processes.MARK: mark},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same on Windows
        **{"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options},
    )
    _marks[process] = mark
    return process


def failed_to_start(output: bytes) -> GraphminError:
    ending = output.decode(errors="replace")[-2000:].strip()
    return GraphminError(
        f"A worker could not start. Fix `setup` if you gave one, or pass workers=0 to run in "
        f"this process. Its output ended with:\n{ending}"
    )


def kill_tree(process: "subprocess.Popen[bytes]") -> None:
    """Kills `process` and all that it started, and waits for it."""
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
        process.kill()
    process.wait()
    if mark := _marks.pop(process, None):
        orphan_processes.kill_marked(mark)
