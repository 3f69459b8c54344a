"""Starts a clean Python that imports what this one does. It never re-runs the user's script."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from graphmin_widget.errors import GraphminError
from graphmin_widget.system import processes

_PACKAGE_ROOT = str(Path(__file__).parents[2])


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
    # Garbage collection takes a quarter of torch's import time. `warmup` turns it back on.
    program = f"import gc; gc.disable(); from {module} import main; main()"
    return processes.start(
        [sys.executable, "-P", "-u", "-c", program, *arguments],
        environment() | (variables or {}),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same on Windows
        **{"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options},
    )


def failed_to_start(output: bytes) -> GraphminError:
    ending = output.decode(errors="replace")[-2000:].strip()
    return GraphminError(
        f"A worker could not start. Fix `setup` if you gave one, or pass workers=0 to run in "
        f"this process. Its output ended with:\n{ending}"
    )
