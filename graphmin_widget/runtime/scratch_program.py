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
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from graphmin_widget._torch import backends, compiled, graph_hooks
from graphmin_widget.case.case import Case
from graphmin_widget.case.restoring import SEED
from graphmin_widget.case.source import FunctionSource
from graphmin_widget.case.whole_script import NOTE, NOTED, RUN
from graphmin_widget.system import confinement

FILE = "program.py"
_MOST_BYTES_TO_COPY, _MOST_FILES = 256 << 20, 1000
Entered = Callable[[compiled.Entry], Callable[[Any], None] | None]


class Enough(BaseException):
    """Ends a program that has made as many compiled calls as are needed."""


class ExitedBadly(Exception):
    """The program called `sys.exit` with an error."""


class ScratchProgram:
    def __init__(self, case: Case, source: FunctionSource, folder: Path) -> None:
        self.case, self.source, self.folder = case, source, folder
        self.path = folder / FILE
        self.note: Callable[..., Any] | None = None  # in place of the program's own
        self.rewrite: Callable[[ast.Module, dict[str, Any]], None] | None = None

    def run(self, on_call: Entered = lambda _: None) -> list[Any]:
        """Returns what it noted. `on_call` sees each outermost compiled call."""
        main, depth, calls = types.ModuleType("__main__"), 0, 0
        launch = self.case.settings.launch
        main.__file__ = launch.file if launch else str(self.path)  # it may read what lies beside it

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

        backends.forget_those_of_main()
        random.seed(SEED)
        np.random.seed(SEED)
        tree = ast.parse(self.source.text)
        if self.rewrite:
            self.rewrite(tree, vars(main))
        code = compile(tree, self.path, "exec", dont_inherit=True)
        with contextlib.ExitStack() as stack:
            stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
            sys.modules["__main__"] = main
            stack.enter_context(mock.patch.object(sys, "argv", [FILE]))
            first = [launch.first_path] if launch else []
            stack.enter_context(mock.patch.object(sys, "path", [*first, *sys.path]))
            stack.enter_context(compiled.watching(enter))
            try:
                exec(code, vars(main))
                vars(main).update({NOTE: self.note} if self.note else {})
                vars(main).get(RUN, list)()
            except Enough:
                pass
            except SystemExit as leaving:
                if leaving.code:
                    raise ExitedBadly(f"The program called sys.exit({leaving.code!r}).") from None
        return vars(main).get(NOTED, [])


@contextlib.contextmanager
def in_scratch(case: Case, source: FunctionSource) -> Iterator[ScratchProgram]:
    with tempfile.TemporaryDirectory(prefix="graphmin-") as name:
        program = ScratchProgram(case, source, Path(name))
        program.path.write_text(source.text, encoding="utf-8")
        launch = case.settings.launch
        _mirror(Path(launch.folder) if launch else Path.cwd(), program.folder, source.text)
        with contextlib.chdir(name):
            yield program
        linecache.cache.pop(str(program.path), None)


def _mirror(origin: Path, folder: Path, text: str) -> None:
    """Everything in `origin` can be read through a link. What a string names is copied instead."""
    strings = (p.value for p in ast.walk(ast.parse(text)) if isinstance(p, ast.Constant))
    named = {Path(s.rpartition("=")[2]) for s in strings if isinstance(s, str)}
    tops = {path.parts[0] for path in named if path.parts and not path.anchor} - {"..", FILE}
    room = _MOST_BYTES_TO_COPY
    for top in sorted(tops):
        with contextlib.suppress(OSError, ValueError):  # most strings are not paths
            path = origin / top
            files = [path] if path.is_file() else list(islice(path.rglob("*"), _MOST_FILES))
            size = sum(file.stat().st_size for file in files)
            if path.exists() and size <= room and len(files) < _MOST_FILES:
                room -= size
                (shutil.copyfile if path.is_file() else shutil.copytree)(path, folder / top)
    if confinement.is_in_force():  # otherwise the copy would write through a link
        for path in islice(origin.glob("*"), _MOST_FILES):
            with contextlib.suppress(OSError):
                (folder / path.name).symlink_to(path)
