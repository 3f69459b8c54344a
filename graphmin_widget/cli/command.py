"""Decides whether `graphmin run` was given something to run, or files to read."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from graphmin_widget import importers
from graphmin_widget.cli.output import UsageError
from graphmin_widget.errors import GraphminError
from graphmin_widget.storage.run_folder import RunFolder

_ANY_PYTHON = re.compile(rb"#!\s*\S*env (-S )?python[\d.]*\s")


def to_run(words: list[str]) -> list[str] | None:
    """The command to start, or None if `words` name files that are only read."""
    name, path = words[0], Path(words[0])
    if path.suffix == ".ipynb":
        raise UsageError(
            f"{name} is a notebook. Open it, run `import graphmin_widget`, and put %%graphmin on "
            "the first line of the cell that fails."
        )
    if path.is_file() and path.suffix != ".py" and (command := _of_program(words, path)):
        return command
    if RunFolder.holding(path) or RunFolder.newest_in(path):
        return None
    if path.is_file() and path.suffix == ".py":
        return None if importers.recognises(path) else _in_our_python(words)
    if path.name == name and not path.is_file() and shutil.which(name):
        return words
    if not path.exists() and path.name == name and not path.suffix:
        raise GraphminError(
            f"There is no command or file named {name}. "
            "Check the name, and that its environment is active."
        )
    if path.is_file() and path.suffix in (".sh", ".bash"):
        raise GraphminError(
            f"{name} does not say which shell runs it. "
            f"Use: graphmin run -- bash {shlex.join(words)}"
        )
    return None


def _of_program(words: list[str], path: Path) -> list[str] | None:
    try:
        with path.open("rb") as file:
            first = file.readline(256)
    except OSError as error:
        raise GraphminError(f"Cannot read {path}: {error.strerror}.") from None
    if not first.startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ")):
        return None
    is_executable = os.access(path, os.X_OK)
    if _ANY_PYTHON.match(first) or (not is_executable and re.match(b"#!.*python", first)):
        return _in_our_python(words)
    if not is_executable:
        raise GraphminError(f"{path} is not executable. Run: chmod +x {shlex.quote(words[0])}")
    return [words[0] if path.name != words[0] else f"./{path}", *words[1:]]


def _in_our_python(words: list[str]) -> list[str]:
    return [sys.executable, *(["-u"] if "-u" in sys.orig_argv[:2] else []), *words]
