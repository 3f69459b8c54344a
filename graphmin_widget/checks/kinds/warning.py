"""A warning, from Python or from whatever writes to stderr."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from graphmin_widget import arguments
from graphmin_widget._torch.fx import is_generated_file
from graphmin_widget.case.literals import quoted
from graphmin_widget.checks.check import Check
from graphmin_widget.checks.failure import Failure, shortened, skeleton
from graphmin_widget.checks.kinds.kind import (
    FailureKind,
    ScriptParts,
    indented,
    says_headline,
)
from graphmin_widget.runtime.program import FILENAME, Program
from graphmin_widget.system.output_limit import OutputPipe

_STDERR = 2
_NATIVE_PLACE = re.compile(r"([\w.-]+\.(?:cpp|cc|cu|h|py):\d+)[\].)]")
_LOG_PREFIX = re.compile(r"^\[?[DIWE]\d{3,4} [^\]]*\] ?(\[\d+/\d+\] )?")


def warning(match: str | None = None) -> Check:
    """Looks for a Python warning or a line on stderr: `check=warning("deprecated")`.

    `match` is a regular expression that is searched for in its text.
    """
    return Check(("warning",), arguments.pattern("match", match))


@contextlib.contextmanager
def _collecting(program: Program) -> Iterator[list[Failure]]:
    found: list[Failure] = []
    with warnings.catch_warnings(record=True) as caught, _stderr() as lines, _every_time():
        warnings.simplefilter("always")
        # torch's use of its own deprecated parts says nothing about the graph.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"torch\.")
        yield found
    every = [*(_from_python(each, program) for each in caught), *map(_from_stderr, lines)]
    groups: dict[tuple[str, ...], list[Failure]] = {}
    for failure in every:
        groups.setdefault(failure.identity, []).append(failure)
    for first, *rest in groups.values():
        count = f"\n(repeated {len(rest) + 1} times)" if rest else ""
        found.append(replace(first, text=shortened(first.text + count)))


def _from_python(caught: warnings.WarningMessage, program: Program) -> Failure:
    category, message = caught.category.__name__, str(caught.message)
    place = f"{Path(caught.filename).name}:{caught.lineno}"
    nodes = program.nodes_in(f"{caught.filename}:{caught.lineno}")
    headline = skeleton(message.partition("\n")[0])
    if native := _NATIVE_PLACE.search(message):
        place = native[1]
    elif FILENAME.match(caught.filename) or is_generated_file(caught.filename):
        place = headline  # generated lines move as the graph shrinks
    suspects = tuple(node.name for node in nodes)
    text = f"{category}: {message}"
    return Failure("warning", text, category, (category, place), suspects, headline=headline)


def _from_stderr(line: str) -> Failure:
    native, text = _NATIVE_PLACE.search(line), _LOG_PREFIX.sub("", line)
    identity = ("stderr", native[1] if native else skeleton(text))
    return Failure("warning", text, "Warning on stderr", identity, headline=skeleton(text))


@contextlib.contextmanager
def _every_time() -> Iterator[None]:
    """Makes torch repeat the warnings that it normally gives only once per process."""
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        yield
    finally:
        torch.set_warn_always(before)


@contextlib.contextmanager
def _stderr() -> Iterator[list[str]]:
    lines: list[str] = []
    with (
        contextlib.closing(OutputPipe()) as pipe,
        open(pipe.descriptor, "w", errors="replace", buffering=1, closefd=False) as file,
    ):
        saved = os.dup(_STDERR)
        os.dup2(file.fileno(), _STDERR)
        try:
            with contextlib.redirect_stderr(file):
                yield lines
                file.flush()
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
        lines += filter(None, map(str.strip, pipe.take().decode(errors="replace").splitlines()))


def _ending(script: ScriptParts) -> list[str]:
    lines = script.compiled_run()
    if script.failure.identity[0] == "stderr":
        return lines
    script.printer.imports.update(["re", "sys", "warnings"])
    pattern = quoted(".*".join(script.failure.headline.split()[:6]))
    return [
        "with warnings.catch_warnings(record=True) as caught:",
        *indented(['warnings.simplefilter("always")', *lines]),
        "for warning in caught:",
        f"    if re.search({pattern}, str(warning.message)):",
        '        sys.exit(f"{warning.category.__name__}: {warning.message}")',
    ]


def _is_shown_by(failure: Failure, status: int, output: str) -> bool:
    return says_headline(failure, status or failure.identity[0] == "stderr", output)


KIND = FailureKind(
    warning, _collecting, ending=_ending, needs_a_compile=True, is_shown_by=_is_shown_by
)
