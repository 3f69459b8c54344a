"""Ends a command: prints a summary or one JSON object on stdout, and sets the exit code."""

import contextlib
import json
import os
import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import typer

from graphmin_widget.cli.stopping import Stopper
from graphmin_widget.errors import GraphminError, Inconclusive, NothingFails

EXIT_CODES = {
    "ok": 0,
    "error": 1,
    "usage": 2,
    "nothing_fails": 3,
    "budget": 4,
    "inconclusive": 5,
    "interrupted": 130,
    "terminated": 143,
}
STOPPED = {
    "budget": "The time budget is spent",
    "interrupted": "Interrupted",
    "terminated": "Terminated",
}
UsageError: Any = typer.BadParameter.__base__  # typer does not export it
_KEYWORD = re.compile(
    r"\b(backend|backward|check|device|dynamic|setup|timeout|trust|unconfined|workers)"
    r"(?:=| to one of)|run_dir"
)
_FLAGS = "trust", "unconfined"
_ONLY_IN_PYTHON = re.compile(r"\n  - `with gw\.capture.*")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Report:
    def __init__(self, as_json: bool, budget: float | None = None) -> None:
        self.stopper = Stopper(budget)
        self.outcome = "ok"
        self.context: dict[str, Any] = {}  # JSON keys that are printed even after an error
        self._json = None
        if as_json:
            # Redirect the descriptor for good: a script's subprocesses and exit handlers print too.
            self._json = os.dup(1)
            os.dup2(2, 1)
            sys.stdout = sys.stderr

    def finish(self, facts: dict[str, Any], text: str) -> None:
        if self._json is not None:
            self._write_json({"error": None} | facts)
            return
        encoding = sys.stdout.encoding or "utf-8"
        with contextlib.suppress(BrokenPipeError):
            typer.echo(_printable(text).encode(encoding, "backslashreplace").decode(encoding))

    def fail(self, outcome: str, message: str) -> None:
        self.outcome = outcome
        say(message)
        if self._json is not None:
            self._write_json({"error": message.removeprefix("Error: ")})

    def _write_json(self, facts: dict[str, Any]) -> None:
        assert self._json is not None
        ending = {"outcome": self.outcome, "exit_code": EXIT_CODES[self.outcome]}
        with contextlib.suppress(BrokenPipeError), os.fdopen(self._json, "w") as stdout:
            print(json.dumps(ending | self.context | facts), file=stdout)


@contextlib.contextmanager
def reporting(as_json: bool, budget: float | None = None) -> Iterator[Report]:
    """Whatever happens in the block, the command says so once and exits with its code."""
    report = Report(as_json, budget)
    try:
        with report.stopper.listening():
            yield report
    except UsageError as error:
        report.fail("usage", f"Error: {error.format_message()}")
    except BaseException as error:
        if reason := report.stopper.reason:  # torch turns an interrupt into other errors at times
            report.fail(reason, f"{STOPPED[reason]}.")
        elif isinstance(error, NothingFails):
            outcome = "inconclusive" if isinstance(error, Inconclusive) else "nothing_fails"
            report.fail(outcome, _with_options(str(error)))
        elif isinstance(error, GraphminError | OSError):
            report.fail("error", f"Error: {_with_options(str(error))}")
        else:
            traceback.print_exc()
            report.fail("error", f"Error: {type(error).__name__}: {error}")
    raise typer.Exit(EXIT_CODES[report.outcome])


def report_usage(error: Any, as_json: bool) -> NoReturn:
    command = error.ctx.command_path if error.ctx else "graphmin"
    Report(as_json).fail("usage", f"Error: {error.format_message()}\nSee {command} --help.")
    sys.exit(EXIT_CODES["usage"])


def say(message: str) -> None:
    print(_printable(message), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Escapes control characters, so that text from a file cannot control the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _with_options(message: str) -> str:
    """Adds the command-line options that match the Python keywords in an error message."""
    message = _ONLY_IN_PYTHON.sub("", message)
    names = dict.fromkeys(found[1] or "run-dir" for found in _KEYWORD.finditer(message))
    value = " FILE.py:NAME" if "your own" in message else ""
    unnamed = [name for name in names if f"--{name}" not in message]
    options = [f"--{name}{'' if name in _FLAGS else value}" for name in unnamed]
    return f"{message}\nOn the command line: {', '.join(options)}" if options else message
