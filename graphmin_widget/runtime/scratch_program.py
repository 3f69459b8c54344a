"""Runs a case of Python statements as `__main__`, in a scratch folder."""

import ast
import contextlib
import linecache
import random
import shutil
import sys
import tempfile
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from graphmin_widget._torch import compiled, graph_hooks
from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.source import FunctionSource
from graphmin_widget.case.whole_script import NOTE, NOTED, RUN

FILE = "program.py"
_MOST_BYTES_TO_COPY = 256 << 20
Entered = Callable[[compiled.Entry], Callable[[Any], None] | None]


class Enough(BaseException):
    """Ends a program that has made as many compiled calls as are needed."""


class ScratchProgram:
    def __init__(self, case: Case, source: FunctionSource, folder: Path) -> None:
        self.case, self.source, self.folder = case, source, folder
        self.path = folder / FILE
        self.note: Callable[..., Any] | None = None  # in place of the program's own

    def run(self, on_call: Entered = lambda _: None) -> list[Any]:
        """Returns what it noted. `on_call` sees each outermost compiled call."""
        main, depth, calls = types.ModuleType("__main__"), 0, 0
        main.__file__ = str(self.path)

        def enter(entry: compiled.Entry) -> Callable[[Any], None] | None:
            nonlocal depth, calls
            if depth or graph_hooks.is_torchs_own_call():
                return None
            if (calls := calls + 1) > self.case.settings.most_calls > 0:
                raise Enough
            depth, leave = 1, on_call(entry)

            def left(result: Any) -> None:
                nonlocal depth
                depth = 0
                if leave:
                    leave(result)

            return left

        random.seed(SEED)
        np.random.seed(SEED)
        code = compile(self.source.text, self.path, "exec", dont_inherit=True)
        with contextlib.ExitStack() as stack:
            stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
            sys.modules["__main__"] = main
            stack.enter_context(mock.patch.object(sys, "argv", [FILE]))
            stack.enter_context(compiled.watching(enter))
            try:
                exec(code, vars(main))
                vars(main).update({NOTE: self.note} if self.note else {})
                vars(main).get(RUN, list)()
            except Enough:
                pass
            except SystemExit as leaving:
                if leaving.code:
                    raise RuntimeError(f"The program called sys.exit({leaving.code!r}).") from None
        return vars(main).get(NOTED, [])


@contextlib.contextmanager
def in_scratch(case: Case, source: FunctionSource) -> Iterator[ScratchProgram]:
    with tempfile.TemporaryDirectory(prefix="graphmin-") as name:
        program = ScratchProgram(case, source, Path(name))
        _copy_named_files(source.text, program.folder)
        program.path.write_text(source.text, encoding="utf-8")
        with contextlib.chdir(name):
            yield program
        linecache.cache.pop(str(program.path), None)


def _copy_named_files(text: str, folder: Path) -> None:
    """The program gets its own copy of each file or folder here that one of its strings names."""
    strings = (p.value for p in ast.walk(ast.parse(text)) if isinstance(p, ast.Constant))
    room = _MOST_BYTES_TO_COPY
    for path in sorted({Path(s.rpartition("=")[2]) for s in strings if isinstance(s, str)}):
        if path.is_absolute() or ".." in path.parts or not path.parts:
            continue
        with contextlib.suppress(OSError, ValueError):  # most strings are not paths
            for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
                if (room := room - file.stat().st_size) < 0:
                    return
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / file)
