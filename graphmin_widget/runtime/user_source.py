"""Reads the source of the user's own functions."""

import ast
import inspect
import os
import re
import sys
import sysconfig
import textwrap
from pathlib import Path
from typing import Any

Line = tuple[str, int]  # a file, and a line in it
_INSTALLED = re.compile(r"(site|dist)-packages([/\\]|$)")
_PYTHONS_OWN = sysconfig.get_path("stdlib"), "<frozen "


def definition_of(value: Any) -> Any:
    """The syntax of a function, lambda or class. Without one, it raises OSError or TypeError."""
    if value.__name__ != "<lambda>":
        lines, first = inspect.getsourcelines(value)
        text = "".join(lines)
        # A string's lines may start further left than the function does.
        tree = ast.parse(f"if True:\n{text}" if text[0].isspace() else f"\n{text}").body[0]
        return ast.increment_lineno(tree.body[0] if isinstance(tree, ast.If) else tree, first - 2)
    code = value.__code__
    found = [
        node
        for node in ast.walk(ast.parse(textwrap.dedent("".join(inspect.findsource(value)[0]))))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and tuple(arg.arg for arg in node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    if len(found) != 1:
        raise OSError("its line holds several lambdas")
    return found[0]


def importable(module: Any) -> str:
    """What to import so that the module's name works. `torch.ops.aten` is only an attribute."""
    name = module.__name__
    return "torch" if name.startswith(("torch.ops", "torch.classes")) else name


def public_home(value: Any) -> str:
    """The shortest module path that has the value: `torch.optim`, and not `torch.optim.adam`."""
    parts, name = value.__module__.split("."), value.__qualname__.partition(".")[0]
    own = getattr(sys.modules.get(value.__module__), name, None)
    paths = (".".join(parts[:count]) for count in range(1, len(parts)))
    homes = (path for path in paths if vars(sys.modules.get(path, sys)).get(name, sys) is own)
    return next(homes, value.__module__)


def line_in(source: str) -> Line:
    """`source` is a node's `file:line: code`."""
    found = re.match(r"(.+?):(\d+):", source)
    return (found[1], int(found[2])) if found else ("", 0)


def ipython_shell() -> Any:
    """The running shell, or None. It does not import IPython, which takes time."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def notebook_cells() -> dict[str, int]:
    """The number of each cell that has run, by the temporary file that IPython names it after."""
    compiler = getattr(ipython_shell(), "compile", None)
    return dict(getattr(compiler, "_filename_map", {}))


def cited(file: str, line: int) -> str:
    """A place as its user knows it: `model.py:18`, or `Cell [5], line 18`. Without a file, ""."""
    if not file:
        return ""
    if file in (cells := notebook_cells()):
        return f"Cell [{cells[file]}], line {line}"
    if installed := _INSTALLED.search(file):
        return f"{file[installed.end() :]}:{line}"
    is_near = os.path.isabs(file) and Path(file).is_relative_to(Path.cwd())  # noqa: PTH117
    return f"{Path(file).relative_to(Path.cwd()) if is_near else file}:{line}"


def is_library(module: str | None) -> bool:
    """True for Python's own modules and installed packages, as opposed to the user's code."""
    if str(module).startswith("graphmin_widget.examples."):  # they stand for the user's code
        return False
    top = (module or "").partition(".")[0]
    home = sys.modules.get(top)
    # A namespace package has only a path.
    file = getattr(home, "__file__", None) or next(iter(getattr(home, "__path__", ())), "")
    return top in sys.stdlib_module_names or top == "torch" or is_library_file(file)


def is_library_file(path: str) -> bool:
    return bool(_INSTALLED.search(path)) or path.startswith(_PYTHONS_OWN)
