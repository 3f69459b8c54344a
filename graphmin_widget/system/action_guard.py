"""Sees what a program does outside its process and its folder, and can refuse it."""

import contextlib
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

_ON_PATHS = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.truncate": 1, "os.chmod": 1}
_ON_PATHS |= {"shutil.rmtree": 1, "os.rename": 2, "os.link": 2, "os.symlink": 2, "open": 1}
_OTHERS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "socket.connect": 1, "os.kill": 0}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_STANDARD = re.compile(rf"<frozen |{re.escape(str(Path(os.__file__).parent))}(?!.site-packages)")
_COMPILER = re.compile(r"[/\\]torch[/\\]_(inductor|dynamo|functorch)[/\\]")
_guards = threading.local()


@contextlib.contextmanager
def guarded(folder: Path, on_action: Callable[[str], None]) -> Iterator[None]:
    """Calls `on_action` before each such action of this thread. It raises to refuse one."""
    _install()
    _guards.current = folder.resolve(), on_action
    try:
        yield
    finally:
        _guards.current = None


@cache
def _install() -> None:
    sys.addaudithook(_audit)  # it can never be removed


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if (event in _ON_PATHS or event in _OTHERS) and (guard := getattr(_guards, "current", None)):
        folder, on_action = guard
        if event in _OTHERS:
            actions = [str(args[_OTHERS[event]])]
        elif event == "open" and not args[2] & _WRITING:
            return
        else:
            named = (os.fsdecode(p) for p in args[: _ON_PATHS[event]] if not isinstance(p, int))
            paths = (Path(name).resolve() for name in named if name != os.devnull)
            actions = [str(path) for path in paths if not path.is_relative_to(folder)]
        for action in () if not actions or _is_incidental() else actions:
            on_action(f"{event} {action}")


def _is_incidental() -> bool:
    """Importing a library writes caches and asks about the machine, and so does the compiler."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1))]
    acting = next((f for f in files if f != __file__ and not _STANDARD.match(f)), "")
    return bool(_COMPILER.search(acting)) or any(f.startswith("<frozen importlib") for f in files)
