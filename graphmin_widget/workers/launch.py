"""Starts a clean Python that imports what this one does. It never re-runs the user's script."""

import os
import secrets
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from graphmin_widget.errors import GraphminError
from graphmin_widget.system import orphan_processes

_PACKAGE_ROOT = str(Path(__file__).parents[2])
_marks = weakref.WeakKeyDictionary[object, str]()  # the tag that each process's descendants inherit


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
    """Starts `module` in its own session, so that interrupts reach only the caller."""
    mark = secrets.token_hex(8)
    # Garbage collection takes a quarter of torch's import time. `warmup` turns it back on.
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
        orphan_processes.kill_descendants(process.pid)
        process.kill()
    process.wait()
    if mark := _marks.pop(process, None):
        orphan_processes.kill_marked(mark)
