"""Runs the user's script as Python would, and records its compiled calls."""

import contextlib
import io
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from graphmin_widget.capturing.caught import Caught
from graphmin_widget.cli.output import say
from graphmin_widget.errors import GraphminError, NothingFails

_keep_alive: list[types.ModuleType] = []


class _Reached(BaseException):
    """Stops the script. It is a BaseException so that `except Exception` does not catch it."""


class _Counting(Caught):
    def __init__(self, last: int | None) -> None:
        super().__init__()
        self.count, self._last = 0, last

    def _notice(self, *call: Any) -> None:
        super()._notice(*call)
        self.count += 1
        if self.count == self._last:
            del self._calls[1:]
            raise _Reached


def capture(path: Path, arguments: list[str], last_call: int | None) -> Caught:
    """With `last_call`, the script ends just before that compiled call runs."""
    caught, ending, has_failed = _Counting(last_call), "finished", False
    try:
        with contextlib.chdir(Path.cwd()), contextlib.ExitStack() as afterwards, caught:
            try:
                _execute(path, arguments)
            finally:  # hide the advice that `Caught` prints, which is for notebooks
                afterwards.enter_context(contextlib.redirect_stderr(io.StringIO()))
    except _Reached:
        say(f"Stopped the script before compiled call {last_call}.")
        return caught
    except SystemExit as leaving:
        ending, has_failed = f"called sys.exit({leaving.code!r})", bool(leaving.code)
    except Exception as error:
        _print_traceback(error, path)
        ending, has_failed = f"raised {type(error).__name__}", True
    if caught.error:
        first_line = str(caught.error).strip().partition("\n")[0][:200]
        say(f"Caught {type(caught.error).__name__} in a compiled call: {first_line}")
    elif caught.count:
        say(f"The script {ending}. Checking the last call of each compiled function.")
    elif has_failed:
        raise GraphminError(f"{path} {ending} before it called anything compiled. Fix that first.")
    else:
        raise NothingFails(
            f"Nothing fails: {path} {ending} without calling anything that torch.compile returned. "
            "Give it the arguments that make it fail. Calls in its subprocesses are not seen."
        )
    return caught


def _execute(path: Path, arguments: list[str]) -> None:
    # It stays `__main__` afterwards, since its functions are traced and pickled later.
    module, source = types.ModuleType("__main__"), path.absolute()
    module.__file__ = str(source)
    _keep_alive.append(sys.modules["__main__"])
    sys.modules["__main__"], sys.argv = module, [str(path), *arguments]
    sys.path.insert(0, str(source.resolve().parent))
    streams = sys.stdout, sys.stderr
    try:
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    finally:
        sys.stdout, sys.stderr = streams
        sys.stdout.flush()


def _print_traceback(error: Exception, path: Path) -> None:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != str(path.absolute()):
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)
